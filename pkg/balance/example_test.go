package balance_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/watertight-shop/watertight/pkg/balance"
)

// One of two replicas is broken. A retry goes to the other, so every call succeeds.
func Example() {
	good := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer good.Close()
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer broken.Close()

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	replicas, err := balance.NewResolver(good.URL, broken.URL) // or one name with many addresses
	if err != nil {
		panic(err)
	}
	go replicas.Run(ctx)
	balancer := balance.New("catalog")

	attempt := func(route *balance.Route) bool {
		choice := balancer.Pick(replicas.Addresses(), route)
		outcome := balance.Failed
		if response, err := http.Get(choice.Address); err == nil {
			response.Body.Close()
			if response.StatusCode < http.StatusInternalServerError {
				outcome = balance.Answered
			}
		}
		choice.Done(outcome)
		return outcome == balance.Answered
	}

	answered := 0
	for range 100 {
		var route balance.Route // shared by the attempts of one call
		for range 2 {
			if attempt(&route) {
				answered++
				break
			}
		}
	}
	fmt.Println(answered, "of 100 answered")
	// Output: 100 of 100 answered
}
