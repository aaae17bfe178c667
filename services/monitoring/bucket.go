package monitoring

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host"
)

// withBucket runs fn on one of the bus's buckets, under a deadline, and words a failure for the operator.
func withBucket(ctx context.Context, env *host.Env, name string, fn func(context.Context, jetstream.KeyValue) error) error {
	ctx, cancel := context.WithTimeout(ctx, busTimeout*time.Duration(env.Config.Slack))
	defer cancel()
	kv, err := env.Bus.Bucket(ctx, name)
	if err == nil {
		err = fn(ctx, kv)
	}
	if _, answered := errors.AsType[*api.Error](err); err == nil || answered {
		return err
	}
	env.Log.DebugContext(ctx, "the bus failed", "bucket", name, "error", err)
	return api.Errorf(api.Unavailable, "the bus, which keeps the %s, did not answer; those in force stay in force", name)
}

// overtaken reports whether a compare-and-set lost to another write.
func overtaken(err error) bool { return errors.Is(err, jetstream.ErrKeyRevisionMismatch) }
