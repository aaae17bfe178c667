package bulkhead

import (
	"math"
	"time"
)

// ForCores returns the number of workers that keeps cores busy to the given utilisation
// (0 to 1), when a task waits waitRatio times as long as it computes:
//
//	cores x utilisation x (1 + wait/compute)
func ForCores(cores, utilisation, waitRatio float64) int {
	return roundUp(cores * utilisation * (1 + waitRatio))
}

// ForRate returns the number of permits for perSecond calls that each take latency.
// By Little's law their product is the average in flight; headroom multiplies it to
// leave room for bursts.
func ForRate(perSecond float64, latency time.Duration, headroom float64) int {
	return roundUp(perSecond * latency.Seconds() * headroom)
}

// roundUp never returns zero, which would mean no limit. It forgives floating-point
// error, by which 100 x 0.07 is a little over 7.
func roundUp(n float64) int {
	return int(min(max(math.Ceil(n-1e-9), 1), math.MaxInt32))
}
