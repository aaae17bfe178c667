package gateway

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/internal/rules"
)

// ladder turns the pressure on the gateway into a degradation level. It climbs quickly and comes down slowly.
type ladder struct {
	protection host.Protection
	auto       atomic.Int32

	// Only step uses these.
	calm               time.Duration // how long the pressure must stay low
	strained, cameDown time.Time
}

// level is the level in force under the given rules.
func (l *ladder) level(d rules.Degrade) int {
	switch {
	case !l.protection.On():
		return 0
	case d.Level == rules.AutoLevel:
		return int(l.auto.Load())
	}
	return d.Level
}

func (l *ladder) step(now time.Time, pressure float64) {
	level := l.auto.Load()
	// A level holds down to half the pressure that leads to it.
	holds := func() bool { return pressure >= climbAt[level]/2 }
	switch {
	case level < rules.MaxLevel && pressure >= climbAt[level+1]:
		if !l.cameDown.IsZero() && now.Sub(l.cameDown) < relapse {
			l.calm = min(2*l.calm, mostCalm)
		} else if level == 0 {
			l.calm = leastCalm
		}
		level, l.strained, l.cameDown = level+1, now, time.Time{}
	case holds():
		l.strained = now
	case now.Sub(l.strained) >= l.calm:
		for !holds() {
			level--
		}
		l.strained, l.cameDown = now, now
	}
	l.auto.Store(level)
}

func (s *service) followPressure() {
	s.ladder.protection = s.env.Protection("degradation")
	level := func() int { return s.ladder.level(s.regimes.Load().stable.degrade) }
	s.env.Gauge("degradation_level", "The degradation level, from 0 to 3, which is flash-sale mode.",
		func() float64 { return float64(level()) })

	reported := 0
	s.env.Loop(levelEvery, func(ctx context.Context) bool {
		s.ladder.step(time.Now(), s.env.Shedder.Pressure())
		if now := level(); now != reported {
			s.env.Log.InfoContext(ctx, "degradation level changed", "from", reported, "to", now)
			s.env.Report(ctx, api.EventChange, "the degradation level went from %d to %d", reported, now)
			reported = now
		}
		return false
	})
}
