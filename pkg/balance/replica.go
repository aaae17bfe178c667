package balance

import (
	"math"
	"time"
)

// Outcome is how an attempt ended.
type Outcome int8

// The outcomes.
const (
	Answered  Outcome = iota // even if the answer was no
	Failed                   // an error, or out of time
	Refused                  // the replica is healthy but has no room
	Abandoned                // the caller stopped waiting, as when a hedge won
)

const (
	// memory is the age at which a latency has lost two thirds of its weight.
	// It is short enough for a single probe to clear a replica that has recovered.
	memory     = 250 * time.Millisecond
	probeEvery = time.Second
	// leastWeight lets a busy replica's latency follow its last twenty calls or so.
	leastWeight = 0.05
	// nearTie is the ratio of loads below which chance decides. Without it, the quickest of
	// three equal replicas would take two thirds of a light load.
	nearTie = 1.5

	// penalty is the least latency that a failure or refusal counts as.
	penalty      = time.Second
	ejectAfter   = 5
	ejectFor     = 5 * time.Second // about one restart
	warmUp       = 5 * time.Second
	coldestShare = 0.1
)

// A replica is what is known of one address. Balancer.mu guards it.
type replica struct {
	address  string
	inFlight int
	latency  float64 // a moving average, in seconds
	failures int     // in a row

	picked, measured time.Time
	// joined is when it began to warm up. While it is ejected, that is in the future.
	joined time.Time
}

func (r *replica) ejected(now time.Time) bool { return now.Before(r.joined) }

// warmth is the chance that the replica enters a draw.
func (r *replica) warmth(now time.Time) float64 {
	return max(coldestShare, now.Sub(r.joined).Seconds()/warmUp.Seconds())
}

// load estimates how long one more call would take.
func (r *replica) load() float64 {
	const unmeasured = 1e-6 // lets calls in flight count before the first one has returned
	return max(r.latency, unmeasured) * float64(r.inFlight+1)
}

// record takes in an attempt, and reports whether it got the replica ejected.
func (r *replica) record(o Outcome, began, now time.Time) (ejected bool) {
	r.inFlight--
	took := now.Sub(began).Seconds()
	switch o {
	case Answered:
		r.failures = 0
	case Failed:
		r.failures++
		took = max(took, penalty.Seconds())
	case Refused:
		took = max(took, penalty.Seconds())
	case Abandoned:
		took = max(took, r.latency) // it would have taken at least this long
	}
	weight := 1 - math.Exp(-now.Sub(r.measured).Seconds()/memory.Seconds())
	r.latency += (took - r.latency) * max(weight, leastWeight)
	r.measured = now

	if r.failures < ejectAfter || r.ejected(now) || o != Failed {
		return false
	}
	r.joined = now.Add(ejectFor)
	return true
}
