package tiered_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/watertight-shop/watertight/pkg/tiered"
)

func Example() {
	ctx := context.Background()
	prices := map[string]int{"kettle": 100}
	config := tiered.Config{Name: "price", LoadTimeout: time.Second, LocalSize: 1000, LocalTTL: time.Hour}
	cache, err := tiered.New(config, func(_ context.Context, key string) (int, error) {
		fmt.Println("loading", key)
		price, ok := prices[key]
		if !ok {
			return 0, tiered.ErrMissing
		}
		return price, nil
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	fmt.Println(cache.Get(ctx, "kettle", tiered.Hot))
	fmt.Println(cache.Get(ctx, "kettle", tiered.Hot))

	prices["kettle"] = 120
	cache.Invalidate(ctx, "kettle")
	fmt.Println(cache.Get(ctx, "kettle", tiered.Hot))

	fmt.Println(cache.Get(ctx, "submarine", tiered.Cold))
	fmt.Println(cache.Get(ctx, "submarine", tiered.Cold))
	// Output:
	// loading kettle
	// 100 <nil>
	// 100 <nil>
	// loading kettle
	// 120 <nil>
	// loading submarine
	// 0 tiered: no such key
	// 0 tiered: no such key
}
