package shed

import "time"

const (
	// tick is how often the controller looks while there is traffic. Spans below are counted in ticks.
	tick = 10 * time.Millisecond

	// mostMissed is the most ticks that one look counts for. An overload delays the controller too,
	// and must not slow its answer; but one pause of the whole process must not use up its patience.
	mostMissed = 6

	// patience is how long a queue must stand before anything is refused. A burst drains sooner.
	patience = 12

	// vigilance is how long a priority is shed without new patience after its last late tick.
	// Shedding empties the queue, and that must not be taken for the end of the overload.
	vigilance = 100

	// The delay and the pressure are moving averages over about this many ticks.
	delayTicks, pressureTicks = 4, 50

	// shortQueue is how many requests may wait without counting as overload. If so few wait long,
	// the machine is busy with something else, and refusing them would gain next to nothing.
	shortQueue = 64
)

// ramps gives, for each priority, the delays at which none and all of it is refused, in targets.
// They do not overlap, so a priority is touched only when those below it are gone.
var ramps = [priorities]struct{ from, to float64 }{
	{0.1, 1}, // Extra
	{1, 3},   // Browse
	{25, 50}, // Checkout
}

// excess is the part of delay that is due to the requests beyond a short queue.
func excess(delay time.Duration, queue uint64) time.Duration {
	if queue <= shortQueue {
		return 0
	}
	return time.Duration(float64(delay) * float64(queue-shortQueue) / float64(queue))
}

// A controller turns queueing delay into the share of each priority to refuse. The share rises
// with the delay, so the queue settles where the admitted work equals the capacity. It learns no
// baseline and no limit, so there is nothing for a long overload to corrupt.
type controller struct {
	target   time.Duration
	delay    time.Duration
	gates    [priorities]gate
	pressure float64
}

// A gate is the controller's state for one priority.
type gate struct {
	late  int // ticks in a row with too long a delay
	alert int // ticks of vigilance left
	share float64
}

// observe advances the controller by some ticks of one delay.
func (c *controller) observe(delay time.Duration, ticks int) {
	for range ticks {
		c.advance(delay)
	}
}

func (c *controller) advance(delay time.Duration) {
	// The cap keeps one long pause from weighing on the average for many ticks.
	delay = min(delay, time.Duration(ramps[Checkout.rank()].to)*c.target*5/4)
	c.delay += (delay - c.delay) / delayTicks

	now, average := float64(delay)/float64(c.target), float64(c.delay)/float64(c.target)
	for i, ramp := range ramps {
		c.gates[i].advance(now > ramp.from, (average-ramp.from)/(ramp.to-ramp.from))
	}
	shed := (c.gates[Extra.rank()].share + c.gates[Browse.rank()].share) / 2
	c.pressure += (shed - c.pressure) / pressureTicks
}

func (g *gate) advance(late bool, share float64) {
	if late {
		g.late++
	} else {
		g.late = 0
	}
	if late && (g.late >= patience || g.alert > 0) {
		g.alert = vigilance
	}
	g.share = 0
	if g.alert > 0 {
		g.alert--
		g.share = min(max(share, 0), 1)
	}
}

// calm reports that there is nothing left to watch. Extra is the first to be late and the last
// to be let back in, so its gate speaks for all.
func (c *controller) calm() bool {
	return c.gates[Extra.rank()] == gate{} && c.pressure < 0.01
}
