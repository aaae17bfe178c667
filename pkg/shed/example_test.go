package shed_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/watertight-shop/watertight/pkg/shed"
)

// prioritise gives a route its priority. Never let an outside client choose.
func prioritise(p shed.Priority) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r.WithContext(shed.With(r.Context(), p)))
		})
	}
}

// Each route gets a priority, and all of them share one Shedder. Once the process runs short of CPU,
// /ads answers 503 with Retry-After well before /orders does.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	shedder := shed.New(shed.Config{})
	go func() {
		if err := shedder.Run(ctx); err != nil {
			log.Print(err)
		}
	}()
	prometheus.NewRegistry().MustRegister(shedder)

	serve := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "served as ", shed.From(r.Context())) }
	router := chi.NewRouter()
	router.With(prioritise(shed.Checkout), shedder.Middleware).Post("/orders", serve)
	router.With(prioritise(shed.Extra), shedder.Middleware).Get("/ads", serve)

	reply := httptest.NewRecorder()
	router.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/ads", nil))
	fmt.Println(reply.Code, reply.Body)
	// Output: 200 served as extra
}
