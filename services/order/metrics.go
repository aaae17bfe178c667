package order

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host"
)

type metrics struct {
	transitions  *prometheus.CounterVec
	timeToPaid   prometheus.Histogram
	placed, paid *host.Counter
}

func newMetrics(env *host.Env, countWorking func(context.Context) (int64, error)) *metrics {
	m := &metrics{
		placed: env.Counter("orders_placed", "Orders that have reached the database."),
		paid:   env.Counter("orders_paid", "Orders that have been paid."),
		transitions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "watertight_order_transitions_total", Help: "Orders that have entered each state.",
		}, []string{"state"}),
		timeToPaid: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "watertight_order_time_to_paid_seconds", Help: "Time from accepting an order until it is paid.",
			Buckets: []float64{.025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}),
	}
	env.Metrics.MustRegister(m.transitions, m.timeToPaid)
	for _, state := range []api.OrderState{
		api.OrderPending, api.OrderPaying, api.OrderPaid, api.OrderShipped, api.OrderSoldOut, api.OrderDeclined, api.OrderCancelled,
	} {
		m.transitions.WithLabelValues(string(state))
	}

	var working atomic.Int64
	env.Gauge("orders_working", "Orders whose stock, money or parcel is on the move. Every replica counts them all.",
		func() float64 { return float64(working.Load()) })
	env.Loop(time.Second, func(ctx context.Context) bool {
		if n, err := countWorking(ctx); err == nil {
			working.Store(n)
		}
		return false
	})
	return m
}

// entered counts an order's arrival in its present state.
func (m *metrics) entered(o order) {
	m.transitions.WithLabelValues(string(o.State)).Inc()
	switch o.State {
	case api.OrderPending:
		m.placed.Inc()
	case api.OrderPaid:
		m.paid.Inc()
		m.timeToPaid.Observe(float64(o.Changed-o.Placed) / 1000)
	default:
	}
}
