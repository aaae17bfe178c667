package bus

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/watertight-shop/watertight/pkg/bulkhead"
)

type metrics struct {
	published              *prometheus.CounterVec
	confirmed, unconfirmed prometheus.Counter
	consumed               *prometheus.CounterVec
}

// outcomes counts what became of a consumer's tries.
type outcomes struct{ handled, failed, postponed, parked prometheus.Counter }

func newMetrics() *metrics {
	published := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "watertight_bus_published_total",
		Help: "Messages sent to the broker, by whether it confirmed them.",
	}, []string{"outcome"})
	return &metrics{
		published:   published,
		confirmed:   published.WithLabelValues("confirmed"),
		unconfirmed: published.WithLabelValues("unconfirmed"),
		consumed: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "watertight_bus_consumed_total",
			Help: "Tries at handling a message (handled, failed, postponed), and messages parked.",
		}, []string{"subject", "outcome"}),
	}
}

func (m *metrics) outcomesOf(subject string) outcomes {
	return outcomes{
		handled:   m.consumed.WithLabelValues(subject, "handled"),
		failed:    m.consumed.WithLabelValues(subject, "failed"),
		postponed: m.consumed.WithLabelValues(subject, "postponed"),
		parked:    m.consumed.WithLabelValues(subject, "parked"),
	}
}

func (b *Bus) register() error {
	connected := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "watertight_bus_connected",
		Help: "1 while the broker is reachable.",
	}, func() float64 {
		if b.Connected() {
			return 1
		}
		return 0
	})
	return errors.Join(
		b.registry.Register(connected),
		b.registry.Register(b.metrics.published),
		b.registry.Register(b.metrics.consumed),
		b.registry.Register(bulkhead.Collector("bus/publish", b.publishing)),
	)
}
