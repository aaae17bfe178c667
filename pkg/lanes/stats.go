package lanes

import (
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// LaneStats is a snapshot of one lane.
type LaneStats struct {
	Workers, Busy, Queued int
	Rejected              uint64 // calls that got ErrFull
	Timeouts              uint64 // in the fast lane, calls moved to the slow one
}

// Stats is a snapshot of both lanes.
type Stats struct {
	Fast, Slow LaneStats
	Borrowed   int      // how many of Fast.Busy are the slow lane's workers
	SlowKeys   []string // keys that start in the slow lane, by mark or by pin; sorted
}

// Stats returns a consistent snapshot.
func (l *Lanes) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	keys := slices.AppendSeq(slices.Collect(maps.Keys(l.records)), maps.Keys(l.pins))
	keys = slices.DeleteFunc(keys, func(key string) bool { return l.laneOf(key) != Slow })
	slices.Sort(keys)
	return Stats{Fast: l.fast.stats(), Slow: l.slow.stats(), Borrowed: l.borrowed(), SlowKeys: slices.Compact(keys)}
}

func (l *lane) stats() LaneStats {
	return LaneStats{Workers: l.Workers, Busy: l.busy, Queued: l.queued, Rejected: l.rejected, Timeouts: l.timeouts}
}

type metrics struct {
	workers, busy, queued, rejected, timeouts, borrowed, slowKeys, slowKey *prometheus.Desc
}

func newMetrics(name string) metrics {
	desc := func(metric, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("lanes_"+metric, help, labels, prometheus.Labels{"name": name})
	}
	return metrics{
		workers:  desc("workers", "Workers the lane owns.", "lane"),
		busy:     desc("busy", "Calls running in the lane.", "lane"),
		queued:   desc("queued", "Calls waiting for a worker.", "lane"),
		rejected: desc("rejected_total", "Calls refused because the lane was full.", "lane"),
		timeouts: desc("timeouts_total", "Calls that used up the lane's timeout.", "lane"),
		borrowed: desc("borrowed", "Slow-lane workers on loan to the fast lane."),
		slowKeys: desc("slow_keys", "Keys whose calls start in the slow lane."),
		slowKey:  desc("slow_key", "1 for each key whose calls start in the slow lane.", "key"),
	}
}

// Describe implements prometheus.Collector.
func (l *Lanes) Describe(ch chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(l, ch)
	ch <- l.metrics.slowKey // has no series while every key is fast
}

// Collect implements prometheus.Collector.
func (l *Lanes) Collect(ch chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, v int, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(v), labels...)
	}
	m, stats := l.metrics, l.Stats()
	for lane, s := range map[Lane]LaneStats{Fast: stats.Fast, Slow: stats.Slow} {
		gauge(m.workers, s.Workers, string(lane))
		gauge(m.busy, s.Busy, string(lane))
		gauge(m.queued, s.Queued, string(lane))
		ch <- prometheus.MustNewConstMetric(m.rejected, prometheus.CounterValue, float64(s.Rejected), string(lane))
		ch <- prometheus.MustNewConstMetric(m.timeouts, prometheus.CounterValue, float64(s.Timeouts), string(lane))
	}
	gauge(m.borrowed, stats.Borrowed)
	gauge(m.slowKeys, len(stats.SlowKeys))
	for _, key := range stats.SlowKeys {
		gauge(m.slowKey, 1, strings.ToValidUTF8(key, "\uFFFD"))
	}
}
