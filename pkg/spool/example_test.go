package spool_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/watertight-shop/watertight/pkg/spool"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "spool")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	s, err := spool.Open(ctx, spool.Config{Dir: dir, MaxEntries: 2, MaxBytes: 1 << 20})
	if err != nil {
		log.Panic(err)
	}
	defer s.Close()

	// The database is down, so readings go to the spool until it is full.
	for _, key := range []string{"north/1", "south/1", "north/2"} {
		_, err := s.Put(ctx, key, []byte("12.5"))
		fmt.Println("put", key, err)
	}

	// A delivery that fails loses nothing.
	_, err = s.Replay(ctx, 100, func(context.Context, []spool.Entry) error { return errors.New("still down") })
	fmt.Println(err, "-", s.Len(), "wait")

	_, err = s.Replay(ctx, 100, func(_ context.Context, entries []spool.Entry) error {
		for _, e := range entries {
			fmt.Printf("insert %s = %s\n", e.Key, e.Value)
		}
		return nil
	})
	fmt.Println(err, "-", s.Len(), "wait")

	// Output:
	// put north/1 <nil>
	// put south/1 <nil>
	// put north/2 spool is full
	// still down - 2 wait
	// insert north/1 = 12.5
	// insert south/1 = 12.5
	// <nil> - 0 wait
}
