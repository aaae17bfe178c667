package gateway

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/rules"
	"github.com/watertight-shop/watertight/pkg/shed"
)

// regime is one version of the rules, made ready for requests. Every change of rules or faults makes
// a new one, and so drops the copies that were made under the old.
type regime struct {
	degrade rules.Degrade
	gates   map[rules.Operation]*gate

	pages    *copies[api.ProductID, *page[ProductView]]
	searches *copies[string, *page[SearchView]]
	ads      *copies[string, part[[]api.Ad]]

	// checkouts is nil unless there is a canary.
	checkouts *checkouts
}

// gate is all that admission needs for one operation, so that the limits of the others cost it nothing.
type gate struct {
	priority      shed.Priority
	needsCustomer bool
	switchedOff   *problem // nil if the operation has no switch
	limits        []*limit
}

// regimes is the stable rules and, during a trial, the canary's.
type regimes struct {
	stable, canary *regime
	canaryVersion  uint64
	canaryShare    float64
}

func (r *regimes) pick() *regime {
	if r.canary != nil && rand.Float64() < r.canaryShare {
		return r.canary
	}
	return r.stable
}

func (s *service) applyRules() {
	current, trial := s.env.Rules(), s.env.Canary()
	if trial == nil {
		limits, _ := s.limiters.apply(current.Limits, nil)
		s.regimes.Store(&regimes{stable: s.newRegime(current.Degrade, limits)})
		return
	}
	stable, canary := s.limiters.apply(current.Limits, trial.Rules)
	next := &regimes{
		stable:        s.newRegime(current.Degrade, stable),
		canary:        s.newRegime(trial.Rules.Degrade, canary),
		canaryVersion: trial.Version,
		canaryShare:   trial.Share,
	}
	next.stable.checkouts, next.canary.checkouts = new(checkouts), new(checkouts)
	if last := s.regimes.Load(); last != nil && last.canary != nil && last.canaryVersion == trial.Version {
		next.stable.checkouts, next.canary.checkouts = last.stable.checkouts, last.canary.checkouts
	}
	s.regimes.Store(next)
}

func (s *service) newRegime(degrade rules.Degrade, limits []*limit) *regime {
	timeout := copyTimeout * time.Duration(s.env.Config.Slack)
	r := &regime{
		degrade:  degrade,
		gates:    map[rules.Operation]*gate{},
		pages:    newCopies[api.ProductID, *page[ProductView]](copyAge, timeout),
		searches: newCopies[string, *page[SearchView]](copyAge, timeout),
		ads:      newCopies[string, part[[]api.Ad]](adsAge, timeout),
	}
	for _, operation := range rules.Operations {
		g := &gate{priority: priorities[operation], needsCustomer: operation.Has(rules.KeyCustomer)}
		if slices.Contains(rules.Features, rules.Feature(operation)) {
			g.switchedOff = newProblem(api.Unavailable, "%s is switched off for the moment", operation)
		}
		for _, l := range limits {
			if l.AppliesTo(operation) {
				g.limits = append(g.limits, l)
			}
		}
		r.gates[operation] = g
	}
	return r
}

// checkouts is the evidence by which monitoring promotes a canary or rolls it back.
type checkouts struct{ accepted, failed atomic.Uint64 }

func (c *checkouts) count(err error) {
	switch {
	case c == nil || api.Is(err, api.Invalid) || api.Is(err, api.Conflict) || api.Is(err, api.Unauthorized):
	case err == nil:
		c.accepted.Add(1)
	default:
		c.failed.Add(1)
	}
}

func (c *checkouts) counts() api.Checkouts {
	accepted := c.accepted.Load()
	return api.Checkouts{Attempted: accepted + c.failed.Load(), Accepted: accepted}
}

func (s *service) traffic(context.Context, api.None) (api.Traffic, error) {
	r := s.regimes.Load()
	traffic := api.Traffic{Level: s.ladder.level(r.stable.degrade), Rules: s.limiters.counts()}
	if r.canary != nil {
		traffic.Canary = &api.CanaryTraffic{
			Version: r.canaryVersion, Canary: r.canary.checkouts.counts(), Stable: r.stable.checkouts.counts(),
		}
	}
	return traffic, nil
}
