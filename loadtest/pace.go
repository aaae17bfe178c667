package loadtest

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/watertight-shop/watertight/internal/pause"
	"github.com/watertight-shop/watertight/loadtest/measure"
)

const (
	// maxInFlight bounds the generator's memory when the shop stops answering. Further journeys are dropped, and counted.
	maxInFlight = 50_000
	// tolerableLag is how late a journey may start before it counts against the generator.
	tolerableLag = 100 * time.Millisecond
)

// A shift is one group's load during one stage. It moves evenly between two levels.
type shift struct {
	stage    measure.Stage
	from, to float64
	// end is when the stage ends, which may be brought forward.
	end *atomic.Int64
}

func (s *shift) over(at time.Duration) bool { return int64(at) >= s.end.Load() }

// slope is the change of level in a second.
func (s *shift) slope() float64 { return (s.to - s.from) / (s.stage.To - s.stage.From).Seconds() }

func (s *shift) level(at time.Duration) float64 {
	return s.from + s.slope()*(min(at, s.stage.To)-s.stage.From).Seconds()
}

// due returns when arrival number i is due, if it is within the stage. The arrivals by time t are
// from*t + slope*t*t/2, and this solves that for t.
func (s *shift) due(i int) (time.Duration, bool) {
	n := float64(i) + 0.5
	t := 2 * n / (s.from + math.Sqrt(s.from*s.from+2*s.slope()*n))
	if math.IsNaN(t) || t >= (s.stage.To-s.stage.From).Seconds() {
		return 0, false
	}
	return s.stage.From + time.Duration(t*float64(time.Second)), true
}

// arrive starts a shift's journeys on schedule. It never waits for one, and if it falls behind it catches up.
func (g *visitors) arrive(ctx, offering context.Context, s *shift) {
	r := g.run
	for i := 0; ctx.Err() == nil; i++ {
		due, ok := s.due(i)
		if !ok {
			return
		}
		if wait := due - r.now(); wait > 0 && !pause.For(offering, wait) && due > r.now() || s.over(due) {
			return
		}
		v := &visit{visitors: g, slice: s.stage.SliceAt(due), due: r.began.Add(due)}
		if r.metrics.inFlight.Load() >= maxInFlight {
			v.drop()
			continue
		}
		r.metrics.inFlight.Add(1)
		g.journeys.Go(func() { v.take(ctx) })
	}
}

// loop is virtual user number i, who starts a journey only when the last has ended.
func (g *visitors) loop(ctx, offering context.Context, i int) {
	const idle = 50 * time.Millisecond
	for rest := time.Duration(0); pause.For(offering, rest); {
		s, now := g.shift.Load(), g.run.now()
		if rest = idle; s != nil && float64(i) < math.Round(s.level(now)) {
			g.run.metrics.inFlight.Add(1)
			(&visit{visitors: g, slice: s.stage.SliceAt(now), due: time.Now()}).take(ctx)
			rest = g.Pause
		}
	}
}

func (v *visit) take(ctx context.Context) {
	defer v.run.metrics.inFlight.Add(-1)
	v.run.metrics.start(time.Since(v.due))
	v.journey().take(v, ctx)
}

func (v *visit) drop() {
	v.run.metrics.dropped.Add(1)
	series := v.journey().steps[0].of(v.Name)
	v.slice.Begin(series)
	v.end(series, measure.Failed, 0)
}
