package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
)

// format is kept as the sequence number of the values bucket, which has no other use for one.
const format = 1

var (
	valuesBucket = []byte("values") // key -> value
	orderBucket  = []byte("order")  // sequence number -> key
)

// A file is one bbolt database. bbolt locks it for as long as it is open, and the kernel lifts the lock
// when the process dies, so "nobody holds this file" needs no heartbeat. Its commits are atomic:
// a crash or a full disk leaves no half-written entry behind.
type file struct {
	dir, name      string
	db             *bolt.DB
	updating       sync.Mutex // keeps the counts in step with the commits
	entries, bytes atomic.Int64
}

// openFile fails with bbolt's ErrTimeout if the file is held.
func openFile(dir, name string) (*file, error) {
	// A timeout of zero would wait for ever.
	db, err := bolt.Open(filepath.Join(dir, name), 0o600, &bolt.Options{Timeout: time.Nanosecond, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return nil, err
	}
	f := &file{dir: dir, name: name, db: db}
	// Only reading, so that a full disk can still be replayed.
	err = db.View(func(tx *bolt.Tx) error {
		values := tx.Bucket(valuesBucket)
		if values == nil {
			return nil
		}
		if values.Sequence() > format {
			return fmt.Errorf("a newer version wrote it, in format %d; this one reads up to %d", values.Sequence(), format)
		}
		return values.ForEach(func(key, value []byte) error {
			f.entries.Add(1)
			f.bytes.Add(int64(len(key) + len(value)))
			return nil
		})
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return f, nil
}

func (f *file) empty() bool { return f.entries.Load() == 0 }

func (f *file) close() error { return f.db.Close() }

// remove needs the folder's lock.
func (f *file) remove() error {
	return errors.Join(f.close(), os.Remove(filepath.Join(f.dir, f.name)))
}

func (f *file) find(prefix string, limit int) (found []Entry, err error) {
	if f.empty() {
		return nil, nil
	}
	err = f.db.View(func(tx *bolt.Tx) error {
		start, cursor := []byte(prefix), tx.Bucket(valuesBucket).Cursor()
		for key, value := cursor.Seek(start); key != nil && bytes.HasPrefix(key, start) && len(found) < limit; key, value = cursor.Next() {
			found = append(found, Entry{Key: string(key), Value: bytes.Clone(value)})
		}
		return nil
	})
	return found, err
}

// peek returns the oldest entries of a file that is not empty.
func (f *file) peek(limit int) (oldest []Entry, err error) {
	err = f.db.View(func(tx *bolt.Tx) error {
		values, cursor := tx.Bucket(valuesBucket), tx.Bucket(orderBucket).Cursor()
		for _, key := cursor.First(); key != nil && len(oldest) < limit; _, key = cursor.Next() {
			oldest = append(oldest, Entry{Key: string(key), Value: bytes.Clone(values.Get(key))})
		}
		return nil
	})
	return oldest, err
}

// drop forgets the n oldest entries.
func (f *file) drop(n int) error {
	return f.update(func(q *queue) error {
		for range n {
			if err := q.pop(); err != nil {
				return err
			}
		}
		return nil
	})
}

// update runs fn in a transaction and syncs it.
func (f *file) update(fn func(*queue) error) error {
	f.updating.Lock()
	defer f.updating.Unlock()
	tx, err := f.db.Begin(true)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails harmlessly after a commit.
	values, valuesErr := tx.CreateBucketIfNotExists(valuesBucket)
	order, orderErr := tx.CreateBucketIfNotExists(orderBucket)
	if err := errors.Join(valuesErr, orderErr); err != nil {
		return err
	}
	q := &queue{values: values, order: order}
	if err := fn(q); err != nil || q.entries == 0 {
		return err // A full spool refuses without a sync.
	}
	if err := values.SetSequence(format); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	f.entries.Add(q.entries)
	f.bytes.Add(q.bytes)
	return nil
}

// A queue is a file during one transaction, which either pushes or pops.
type queue struct {
	values, order  *bolt.Bucket
	entries, bytes int64 // the change so far
}

func (q *queue) get(key string) []byte { return bytes.Clone(q.values.Get([]byte(key))) }

func (q *queue) push(e Entry) error {
	sequence, err := q.order.NextSequence()
	if err != nil {
		return err
	}
	q.entries++
	q.bytes += e.size()
	key := []byte(e.Key)
	return errors.Join(q.order.Put(binary.BigEndian.AppendUint64(nil, sequence), key), q.values.Put(key, e.Value))
}

func (q *queue) pop() error {
	sequence, key := q.order.Cursor().First()
	q.entries--
	q.bytes -= int64(len(key) + len(q.values.Get(key)))
	return errors.Join(q.values.Delete(key), q.order.Delete(sequence))
}
