package guard

import (
	"cmp"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/circuitbreaker"
)

// ErrOpen means that the breaker refused the call, which was not made.
var ErrOpen = circuitbreaker.ErrOpen

// State is the position of a breaker. Its number is the value of guard_breaker_state.
type State int8

// The states, from healthy to not.
const (
	Closed   State = iota // calls go through
	HalfOpen              // only probes go through
	Open                  // calls are refused
)

// String returns "closed", "half-open" or "open".
func (s State) String() string { return [...]string{"closed", "half-open", "open"}[s] }

// A breaker leaves the counting and the verdicts to failsafe-go's, and adds what that lacks:
//
//   - an attempt that proves nothing, such as a cancelled one, counts neither way;
//   - an attempt counts only in the state it began in, so a straggler is not taken for a probe;
//   - a probe that never returns does not leave it half-open for ever;
//   - slow calls can open it, an operator can hold it open or closed, and its numbers can change.
//
// Methods return the event that their change of state calls for, or "", for the
// caller to report once the lock is free.
type breaker struct {
	mu       sync.Mutex
	config   Breaker
	failures circuitbreaker.CircuitBreaker[any] // also judges the probes
	slowness circuitbreaker.CircuitBreaker[any] // to which a slow attempt is a failure

	state  State     // whatever Force says
	era    era       // grows with each change of state or numbers
	since  time.Time // when the state began
	probes int       // admitted in this era, less those that proved nothing
	due    time.Time // when the latest probe must have returned
}

// An era is the stretch between two changes. An attempt counts only in the one it began in.
type era uint64

// configure sets the numbers. The state stays; the counts restart only if the numbers changed.
func (b *breaker) configure(c Breaker) EventKind {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.shown()
	b.config.Force = c.Force
	if b.config != c || b.failures == nil {
		b.config = c
		b.restart()
		if !b.counts() {
			b.moveTo(Closed)
		}
	}
	return eventFor(before, b.shown())
}

// admit reports whether an attempt, which should end within limit, may start.
func (b *breaker) admit(limit time.Duration) (_ era, moved EventKind, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.config.Force != Auto {
		return 0, "", b.config.Force == ForceClosed // era 0 is long past, so nothing is counted
	}
	if b.rested() {
		moved = b.moveTo(HalfOpen)
	}
	if b.state != HalfOpen {
		return b.era, moved, b.state == Closed
	}
	if b.probes < max(b.config.Probes, 1) {
		b.probes++
		b.due = time.Now().Add(limit)
		return b.era, moved, true
	}
	if time.Now().After(b.due) {
		moved = b.moveTo(Open)
	}
	return b.era, moved, false
}

// record counts the outcome of an attempt that admit let through.
func (b *breaker) record(began era, o outcome, took time.Duration) EventKind {
	b.mu.Lock()
	defer b.mu.Unlock()
	if began != b.era || !b.counts() {
		return ""
	}
	probe := b.state == HalfOpen
	if o != answered && o != faulted {
		if probe {
			b.probes--
		}
		return ""
	}

	slow := b.config.SlowCalls > 0 && took >= b.config.Slow
	if probe {
		tally(b.failures, o == faulted || slow)
	} else {
		tally(b.failures, o == faulted && b.config.Failures > 0)
		tally(b.slowness, slow)
	}
	switch {
	case b.failures.IsOpen() || b.slowness.IsOpen():
		return b.moveTo(Open)
	case probe && b.failures.IsClosed():
		return b.moveTo(Closed)
	}
	return ""
}

// current returns the state that the next attempt would find.
func (b *breaker) current() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.config.Force == Auto && b.rested() {
		return HalfOpen
	}
	return b.shown()
}

// The methods below need mu held.

func (b *breaker) counts() bool { return b.config.Failures > 0 || b.config.SlowCalls > 0 }

func (b *breaker) rested() bool { return b.state == Open && time.Since(b.since) >= b.config.OpenFor }

// shown is the state once Force has had its say.
func (b *breaker) shown() State {
	return [...]State{Auto: b.state, ForceOpen: Open, ForceClosed: Closed}[b.config.Force]
}

func (b *breaker) moveTo(s State) EventKind {
	before := b.shown()
	b.state, b.since = s, time.Now()
	b.restart()
	return eventFor(before, b.shown())
}

// restart begins an era with nothing counted.
func (b *breaker) restart() {
	b.era++
	b.probes = 0
	b.failures, b.slowness = b.window(b.config.Failures), b.window(b.config.SlowCalls)
	if b.state == HalfOpen {
		b.failures.HalfOpen()
	}
}

// window returns a failsafe-go breaker that opens at threshold of the last Of attempts.
func (b *breaker) window(threshold int) circuitbreaker.CircuitBreaker[any] {
	threshold = max(threshold, 1)
	return circuitbreaker.NewBuilder[any]().
		WithFailureThresholdRatio(uint(threshold), uint(cmp.Or(b.config.Of, threshold))).
		WithSuccessThreshold(uint(max(b.config.Probes, 1))).
		Build()
}

func tally(window circuitbreaker.CircuitBreaker[any], bad bool) {
	if bad {
		window.RecordFailure()
	} else {
		window.RecordSuccess()
	}
}

func eventFor(before, after State) EventKind {
	if before == after {
		return ""
	}
	return [...]EventKind{Closed: BreakerClosed, HalfOpen: BreakerHalfOpened, Open: BreakerOpened}[after]
}
