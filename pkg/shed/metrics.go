package shed

import "github.com/prometheus/client_golang/prometheus"

var (
	requestsDesc = prometheus.NewDesc("shed_requests_total",
		"Requests by priority and outcome: admitted or refused.", []string{"priority", "outcome"}, nil)
	inFlightDesc = prometheus.NewDesc("shed_in_flight",
		"Admitted requests that have not ended.", nil, nil)
	delayDesc = prometheus.NewDesc("shed_queue_delay_seconds",
		"Recent wait before a handler starts, beyond that of a short queue.", nil, nil)
	pressureDesc = prometheus.NewDesc("shed_pressure",
		"0 when nothing is shed, 0.5 when all extras are, 1 when all browsing is too.", nil, nil)
)

// Describe implements [prometheus.Collector].
func (s *Shedder) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(s, ch) }

// Collect implements [prometheus.Collector].
func (s *Shedder) Collect(ch chan<- prometheus.Metric) {
	for i, name := range priorityNames {
		c := &s.classes[i]
		ch <- prometheus.MustNewConstMetric(requestsDesc, prometheus.CounterValue, float64(c.admitted.Load()), name, "admitted")
		ch <- prometheus.MustNewConstMetric(requestsDesc, prometheus.CounterValue, float64(c.refused.Load()), name, "refused")
	}
	ch <- prometheus.MustNewConstMetric(inFlightDesc, prometheus.GaugeValue, float64(s.inFlight()))
	ch <- prometheus.MustNewConstMetric(delayDesc, prometheus.GaugeValue, s.delay.load())
	ch <- prometheus.MustNewConstMetric(pressureDesc, prometheus.GaugeValue, s.Pressure())
}
