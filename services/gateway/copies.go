package gateway

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/pkg/bulkhead"
)

// copies lets requests share an answer for a moment. Unlike a cache's, its age counts from before
// the answer was read, so the bound on staleness holds however long the reading took.
type copies[K comparable, V any] struct {
	age, timeout time.Duration

	mu    sync.Mutex
	loads map[K]*load[V]
	swept time.Time
}

// A load is an answer that many may wait for.
type load[V any] struct {
	began time.Time
	done  chan struct{}
	value V
	err   error
}

func newLoad[V any]() *load[V] { return &load[V]{began: time.Now(), done: make(chan struct{})} }

func (l *load[V]) await(ctx context.Context) (none V, _ error) {
	select {
	case <-l.done: // the usual case, which spares ctx the making of its channel
		return l.value, l.err
	default:
	}
	select {
	case <-l.done:
		return l.value, l.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func newCopies[K comparable, V any](age, timeout time.Duration) *copies[K, V] {
	return &copies[K, V]{age: age, timeout: timeout, loads: map[K]*load[V]{}}
}

// get returns the key's copy. If that is too old, one caller starts read and the others join it.
func (c *copies[K, V]) get(ctx context.Context, key K, read func(context.Context) (V, error)) (V, error) {
	l, isNew := c.join(key)
	if isNew {
		go c.fill(ctx, key, l, read)
	}
	return l.await(ctx)
}

func (c *copies[K, V]) join(key K) (_ *load[V], isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.loads[key]; l != nil && time.Since(l.began) < c.age {
		return l, false
	}
	l := newLoad[V]()
	if l.began.Sub(c.swept) >= c.age/4 {
		maps.DeleteFunc(c.loads, func(_ K, old *load[V]) bool { return l.began.Sub(old.began) >= c.age })
		c.swept = l.began
	}
	if len(c.loads) < maxCopies {
		c.loads[key] = l
	}
	return l, true
}

// fill outlives the caller that began it, whose leaving must not fail the others.
func (c *copies[K, V]) fill(ctx context.Context, key K, l *load[V], read func(context.Context) (V, error)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
	defer cancel()
	defer func() {
		if l.err != nil && !api.Is(l.err, api.NotFound) { // "There is none" is an answer, and a failure is not.
			c.drop(key)
		}
		close(l.done)
	}()
	defer bulkhead.Recover(ctx, &l.err)
	l.value, l.err = read(ctx)
}

// drop forgets the key's copy, even one that is still being read.
func (c *copies[K, V]) drop(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loads, key)
}
