package bulkhead_test

import (
	"context"
	"fmt"
	"time"

	"github.com/watertight-shop/watertight/pkg/bulkhead"
)

func ExampleSemaphore() {
	reports := bulkhead.NewSemaphore(bulkhead.Limits{Size: 2})
	for range 3 {
		release, err := reports.Acquire(context.Background())
		if err != nil {
			fmt.Println(err)
			continue
		}
		defer release()
		fmt.Println("running")
	}
	// Output:
	// running
	// running
	// bulkhead is full
}

// A pool frees the caller even when the task ignores its context.
func ExamplePool() {
	pool := bulkhead.NewPool(bulkhead.PoolConfig{Workers: 5, Queue: 10})
	defer pool.Close()
	stuck := make(chan struct{})
	defer close(stuck)

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	fmt.Println(pool.Do(ctx, func(context.Context) error { <-stuck; return nil }))
	// Output: context deadline exceeded
}

func ExampleKeyed() {
	pool := bulkhead.NewKeyed(8, 100)
	for _, state := range []string{"placed", "paid", "shipped"} {
		if err := pool.Go(context.Background(), "order 7", func(context.Context) { fmt.Println(state) }); err != nil {
			fmt.Println(err)
		}
	}
	pool.Close()
	// Output:
	// placed
	// paid
	// shipped
}

func ExampleForCores() {
	fmt.Println(bulkhead.ForCores(8, 0.8, 4))
	// Output: 32
}

func ExampleForRate() {
	fmt.Println(bulkhead.ForRate(200, 100*time.Millisecond, 2))
	// Output: 40
}
