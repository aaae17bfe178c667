// Package balance chooses the replica for each call.
//
// It draws two replicas at random and takes the one with the lower latency times calls in flight.
// Two draws avoid a bad replica nearly as well as comparing them all, and do not send every
// caller to the same best one at once.
//
//   - A failure counts as a slow call, so a replica that fails fast attracts nothing.
//   - Five failures in a row eject a replica for a while. If all are ejected, all are used.
//   - A new or returning replica works up to its full share over five seconds.
//   - A replica that loses every draw still gets a call a second, which is how its recovery is seen.
//   - A retry or hedge goes to a replica that its call has not tried; see [Route].
package balance

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// A Balancer remembers how the replicas of one dependency have been doing.
// It is safe for concurrent use, has no goroutine, and is a prometheus.Collector.
type Balancer struct {
	name string

	mu         sync.Mutex
	addresses  []string
	replicas   []*replica
	roundRobin bool
	turn       int
	ejections  uint64
}

// New returns a Balancer whose metrics carry name.
func New(name string) *Balancer { return &Balancer{name: name} }

// UseRoundRobin makes the replicas take turns whatever their health, to measure what the choosing is worth.
func (b *Balancer) UseRoundRobin(on bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.roundRobin = on
}

// A Route is the replicas that one call has tried. Give each call a new one, and pass it to
// every [Balancer.Pick] for that call.
type Route struct{ tried []*replica }

// A Choice is the replica for one attempt. Call Done exactly once.
type Choice struct {
	Address string

	balancer *Balancer
	replica  *replica
	began    time.Time
}

// Pick chooses among addresses, which must not be empty. Pass the current list each time, as a
// [Resolver] gives it: replicas that have left it are forgotten.
func (b *Balancer) Pick(addresses []string, route *Route) Choice {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.track(addresses, now)

	var room [16]*replica // keeps the usual case off the heap
	candidates := narrow(append(room[:0], b.replicas...), func(r *replica) bool { return !slices.Contains(route.tried, r) })
	var r *replica
	if b.roundRobin {
		b.turn++
		r = candidates[b.turn%len(candidates)]
	} else {
		candidates = narrow(candidates, func(r *replica) bool { return !r.ejected(now) })
		candidates = narrow(candidates, func(r *replica) bool { return rand.Float64() < r.warmth(now) })
		r = betterOfTwo(candidates, now)
	}
	r.inFlight++
	r.picked = now
	if len(b.replicas) > 1 {
		route.tried = append(route.tried, r)
	}
	return Choice{Address: r.address, balancer: b, replica: r, began: now}
}

// Done reports how the attempt ended.
func (c Choice) Done(o Outcome) {
	c.balancer.mu.Lock()
	defer c.balancer.mu.Unlock()
	if c.replica.record(o, c.began, time.Now()) {
		c.balancer.ejections++
	}
}

// track brings the replicas into line with addresses, and keeps what is known of those that stay.
func (b *Balancer) track(addresses []string, now time.Time) {
	if slices.Equal(addresses, b.addresses) {
		return
	}
	replicas := make([]*replica, len(addresses))
	for i, address := range addresses {
		switch at := slices.Index(b.addresses, address); {
		case at >= 0:
			replicas[i] = b.replicas[at]
		case b.replicas == nil: // the first ones have nobody to warm up behind
			replicas[i] = &replica{address: address}
		default:
			replicas[i] = &replica{address: address, joined: now}
		}
	}
	b.addresses, b.replicas = slices.Clone(addresses), replicas
}

// narrow moves the replicas that suit to the front and returns those, or all if none does.
func narrow(replicas []*replica, suits func(*replica) bool) []*replica {
	n := 0
	for i, r := range replicas {
		if suits(r) {
			replicas[n], replicas[i] = r, replicas[n]
			n++
		}
	}
	if n == 0 {
		return replicas
	}
	return replicas[:n]
}

func betterOfTwo(replicas []*replica, now time.Time) *replica {
	n := len(replicas)
	if n == 1 {
		return replicas[0]
	}
	i := rand.N(n)
	first, second := replicas[i], replicas[(i+1+rand.N(n-1))%n]
	if now.Sub(first.picked) < probeEvery && second.load()*nearTie < first.load() {
		return second
	}
	return first
}
