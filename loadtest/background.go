package loadtest

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/watertight-shop/watertight/internal/pause"
	"github.com/watertight-shop/watertight/loadtest/measure"
)

// Background offers the background scenario's light traffic until ctx ends, so that the charts have
// something to show. It carries on through faults and restarts, and records only the load_* metrics.
func Background(ctx context.Context, shopURL, consoleURL, token string, registry prometheus.Registerer) error {
	name, file, err := Scenarios.Open("background")
	if err != nil {
		return err
	}
	s, err := Parse(name, file)
	if err != nil {
		return err
	}
	r, err := newRun(Shop{shopURL, consoleURL, token}, s, Options{})
	if err != nil {
		return err
	}
	defer r.hangUp()
	if err := registry.Register(r.metrics); err != nil {
		return err
	}
	defer registry.Unregister(r.metrics)

	for rest := time.Duration(0); pause.For(ctx, rest); rest = time.Second {
		if r.products, err = countProducts(ctx, r.groups[0].client); err == nil {
			break
		}
	}
	r.began = time.Now()
	var rate float64
	for _, g := range r.groups {
		rate += g.Load.Amount
		r.pacers.Go(func() { g.wander(ctx, s.Length()) })
	}
	r.metrics.offered.Store(math.Float64bits(rate))
	r.pacers.Wait()
	return nil
}

// wander offers the group's load in rounds. Each has new customers, whose tokens would otherwise
// expire, and a single slice, which is all the memory that it takes.
func (g *visitors) wander(ctx context.Context, round time.Duration) {
	for rest := time.Duration(0); pause.For(ctx, rest); rest = time.Second {
		if g.prepare(ctx) != nil {
			continue // The shop is starting, or broken on purpose.
		}
		var recording measure.Recording
		recording.Open("before", g.run.now(), math.MaxInt64/2)
		s := &shift{recording.Open("round", round, round), g.Load.Amount, g.Load.Amount, new(atomic.Int64)}
		s.end.Store(int64(recording.End()))
		g.arrive(ctx, ctx, s)
		g.journeys.Wait()
	}
}
