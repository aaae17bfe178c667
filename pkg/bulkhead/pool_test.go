package bulkhead_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/watertight-shop/watertight/pkg/bulkhead"
)

func oneSecond(context.Context) { time.Sleep(time.Second) }

func expectErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func TestFullPoolRefusesAndCloseWaitsForWhatWasAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := bulkhead.NewPool(bulkhead.PoolConfig{Workers: 5, Queue: 10}), time.Now()
		for range 15 {
			expectErr(t, p.Go(t.Context(), oneSecond), nil)
		}
		expectErr(t, p.Go(t.Context(), oneSecond), bulkhead.ErrFull)
		expectLoad(t, p, 5, 10)
		p.Close()
		if took := time.Since(start); took != 3*time.Second {
			t.Errorf("15 tasks on 5 workers took %v", took)
		}
		expectErr(t, p.Go(t.Context(), oneSecond), bulkhead.ErrClosed)
	})
}

func TestCallerRunsSlowsTheProducerAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := bulkhead.NewPool(bulkhead.PoolConfig{Workers: 2, Queue: 2, CallerRuns: true})
		var done atomic.Int64
		for i := range int64(30) {
			expectErr(t, p.Go(t.Context(), func(context.Context) { time.Sleep(time.Second); done.Add(1) }), nil)
			if ahead := i + 1 - done.Load(); ahead > 4 {
				t.Fatalf("the producer is %d tasks ahead", ahead)
			}
		}
		p.Close()
		if done.Load() != 30 {
			t.Errorf("%d of 30 were done", done.Load())
		}
	})
}

func TestCallerWalksAwayButAStubbornTaskKeepsItsWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := bulkhead.NewPool(bulkhead.PoolConfig{Workers: 1, Queue: 1})
		var started atomic.Int64
		for range 2 { // The first runs, and the second expires in the queue.
			ctx, cancel := context.WithTimeout(t.Context(), 10*ms)
			expectErr(t, p.Do(ctx, func(context.Context) error { started.Add(1); time.Sleep(time.Second); return nil }), context.DeadlineExceeded)
			cancel()
			expectLoad(t, p, 1, 0)
		}
		p.Close()
		if started.Load() != 1 {
			t.Errorf("%d tasks started; the expired one should be dropped", started.Load())
		}
	})
}

func TestAPanicLeaksNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, k := bulkhead.NewPool(bulkhead.PoolConfig{Workers: 1}), bulkhead.NewKeyed(1, 1)
		expectErr(t, p.Do(t.Context(), func(context.Context) error { panic("a bug") }), bulkhead.ErrPanic)
		expectErr(t, p.Go(t.Context(), func(context.Context) { panic("a bug") }), nil)
		expectLoad(t, p, 0, 0)

		var next bool
		expectErr(t, k.Go(t.Context(), "a", func(context.Context) { panic("a bug") }), nil)
		expectErr(t, k.Go(t.Context(), "a", func(context.Context) { next = true }), nil)
		expectLoad(t, k, 0, 0)
		if !next {
			t.Error("the key's next task did not run")
		}
	})
}

func TestPoolGrowsWhileInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := bulkhead.NewPool(bulkhead.PoolConfig{Workers: 1, Queue: 3})
		defer p.Close()
		for range 4 {
			expectErr(t, p.Go(t.Context(), oneSecond), nil)
		}
		p.Resize(bulkhead.PoolConfig{Workers: 3})
		expectLoad(t, p, 3, 1)
	})
}

func TestKeyedKeepsOrderWithinAKeyAndRunsKeysInParallel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, start := bulkhead.NewKeyed(4, 36), time.Now()
		var mu sync.Mutex
		ran := map[string][]int{}
		for i := range 40 {
			key := fmt.Sprint(i % 4)
			expectErr(t, k.Go(t.Context(), key, func(context.Context) {
				time.Sleep(time.Duration(10-i/4) * ms) // Later tasks are quicker, and would overtake if they could.
				mu.Lock()
				defer mu.Unlock()
				ran[key] = append(ran[key], i)
			}), nil)
		}
		expectErr(t, k.Go(t.Context(), "another", oneSecond), bulkhead.ErrFull)
		k.Close()
		for key, order := range ran {
			if len(order) != 10 || !slices.IsSorted(order) {
				t.Errorf("key %s ran %v", key, order)
			}
		}
		if took := time.Since(start); took != 55*ms {
			t.Errorf("took %v, want the 55ms of one key", took)
		}
		expectErr(t, k.Go(t.Context(), "late", oneSecond), bulkhead.ErrClosed)
	})
}

func TestABusyKeyTakesTurnsWithTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, start := bulkhead.NewKeyed(1, 20), time.Now()
		for range 10 {
			expectErr(t, k.Go(t.Context(), "busy", oneSecond), nil)
		}
		expectLoad(t, k, 1, 9)
		var waited time.Duration
		expectErr(t, k.Go(t.Context(), "quiet", func(context.Context) { waited = time.Since(start) }), nil)
		k.Close()
		if waited != time.Second {
			t.Errorf("the quiet key waited %v, want one task's length", waited)
		}
	})
}

func BenchmarkPool(b *testing.B) {
	p := bulkhead.NewPool(bulkhead.PoolConfig{Workers: 10})
	for b.Loop() {
		if err := p.Do(b.Context(), func(context.Context) error { return nil }); err != nil {
			b.Fatal(err)
		}
	}
}
