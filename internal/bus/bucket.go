package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// Entry is the current value of a key in a bucket.
type Entry struct {
	Value    []byte
	Revision uint64
}

// Bucket opens the Rules or Faults bucket. Injected faults never reach the
// buckets, or a fault on the bus could not be cleared.
func (b *Bus) Bucket(ctx context.Context, name string) (jetstream.KeyValue, error) {
	if err := b.ready(ctx); err != nil {
		return nil, err
	}
	kv, err := b.js.KeyValue(ctx, name)
	if err != nil {
		b.provisioned.Store(false)
		return nil, fmt.Errorf("open bucket %s: %w", name, err)
	}
	return kv, nil
}

// Watch calls changed with a bucket's whole contents: once they are loaded,
// after every change, and again after an outage. During an outage it is silent,
// so the last contents stay in force. The map is the callback's to keep.
// Watch blocks until ctx ends, and returns an error only for an unknown bucket.
func (b *Bus) Watch(ctx context.Context, bucket string, changed func(entries map[string]Entry)) error {
	if !slices.ContainsFunc(buckets, func(cfg jetstream.KeyValueConfig) bool { return cfg.Bucket == bucket }) {
		return fmt.Errorf("there is no bucket named %q", bucket)
	}
	b.keep(ctx, bucket, func(ctx context.Context) error { return b.watch(ctx, bucket, changed) })
	return nil
}

func (b *Bus) watch(ctx context.Context, bucket string, changed func(map[string]Entry)) error {
	kv, err := b.Bucket(ctx, bucket)
	if err != nil {
		return err
	}
	watcher, err := kv.WatchAll(ctx) // stops, and closes its channel, when ctx ends
	if err != nil {
		return err
	}
	entries, loaded := map[string]Entry{}, false
	for update := range watcher.Updates() {
		switch {
		case update == nil: // the marker that follows the existing keys
			loaded = true
		case update.Operation() == jetstream.KeyValuePut:
			entries[update.Key()] = Entry{Value: update.Value(), Revision: update.Revision()}
		default:
			delete(entries, update.Key())
		}
		if loaded {
			changed(maps.Clone(entries))
		}
	}
	return errors.New("the watch ended")
}
