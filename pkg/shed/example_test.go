package shed_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/watertight-shop/watertight/pkg/shed"
)

// Each route gets a priority, and all of them share one Shedder.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	shedder := shed.New(shed.Config{})
	go func() {
		if err := shedder.Run(ctx); err != nil {
			log.Print(err)
		}
	}()

	mux := http.NewServeMux()
	route := func(pattern string, p shed.Priority) {
		handler := shedder.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "served as ", shed.From(r.Context()))
		}))
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			handler.ServeHTTP(w, r.WithContext(shed.With(r.Context(), p)))
		})
	}
	route("POST /orders", shed.Checkout)
	route("GET /ads", shed.Extra)

	reply := httptest.NewRecorder()
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/ads", nil))
	fmt.Println(reply.Code, reply.Body)
	// Output: 200 served as extra
}
