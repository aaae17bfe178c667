// Package shed refuses the least important requests when a server falls behind.
//
// It needs no capacity figure. It measures how long a request waits before its handler starts,
// which in Go means waiting in a socket that nobody has read yet and then in the scheduler.
// An in-flight count sees neither queue, and CPU use misleads inside a container's limit or on a
// shared machine. When the wait stays too long, [Extra] work is refused first, then [Browse],
// and [Checkout] last.
//
// Shedding answers a shortage of CPU. A slow dependency needs a bulkhead, and a greedy client a
// rate limit.
package shed

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"
)

// DefaultTarget suits a page that is due in 250 ms. The delay settles at about twice the target, a request
// that calls other services joins the queue again for each call and reply, and they have queues of their own.
const DefaultTarget = 12 * time.Millisecond

// Config sets up a [Shedder].
type Config struct {
	// Target is the queueing delay that Browse work tolerates. Zero or less means DefaultTarget.
	Target time.Duration
}

// A Shedder admits requests by priority. A process needs one, since it has one scheduler.
// It is safe for concurrent use, and admits everything unless [Shedder.Run] is running.
type Shedder struct {
	target   time.Duration
	classes  [priorities]class
	finished atomic.Uint64
	parts    atomic.Uint64 // counted in the classes, but no requests
	finish   func()        // made once, so that Admit does not allocate
	wake     chan struct{}

	delay, pressure atomicFloat
}

// class is the state of one priority.
type class struct {
	share             atomicFloat // of requests to refuse, from 0 to 1
	admitted, refused atomic.Uint64
}

// New returns a Shedder that is ready to run.
func New(c Config) *Shedder {
	if c.Target <= 0 {
		c.Target = DefaultTarget
	}
	s := &Shedder{target: c.Target, wake: make(chan struct{}, 1)}
	s.finish = func() { s.finished.Add(1) }
	return s
}

// Admit reports whether to serve a request. Call it before any other work on the request, and
// call done once when the request ends. After a refusal, done does nothing.
func (s *Shedder) Admit(p Priority) (done func(), ok bool) {
	c := &s.classes[p.rank()]
	if share := c.share.load(); share > 0 && rand.Float64() < share {
		c.refused.Add(1)
		return func() {}, false
	}
	// Fewer requests than this cannot be an overload, so Run may sleep through them.
	if c.admitted.Add(1)%shortQueue == 0 {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	return s.finish, true
}

// AdmitPart reports whether a request that was already admitted should do an optional part of its work.
func (s *Shedder) AdmitPart(p Priority) bool {
	done, ok := s.Admit(p)
	done()
	s.parts.Add(1)
	return ok
}

// Pressure tells how hard the Shedder has worked over about the last second: 0 when it refuses
// nothing, 0.5 when it refuses all Extra work, and 1 when it refuses all Browse work too.
func (s *Shedder) Pressure() float64 { return s.pressure.load() }

// Middleware admits each request at the priority in its context (see [With]), and answers the
// others with 503 and Retry-After.
func (s *Shedder) Middleware(next http.Handler) http.Handler {
	const problem = `{"status":503,"title":"Service Unavailable","detail":"the server is overloaded"}`
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		done, ok := s.Admit(From(r.Context()))
		if !ok {
			w.Header().Set("Content-Type", "application/problem+json")
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(w, problem)
			return
		}
		defer done()
		next.ServeHTTP(w, r)
	})
}

// Run measures the queue and adjusts admission until ctx ends, and then returns nil. It fails
// only if it cannot use a pipe. It sets no timer while the server is idle.
func (s *Shedder) Run(ctx context.Context) error {
	p, err := newPipe()
	if err != nil {
		return err
	}
	defer p.close()
	return s.run(ctx, p.cross)
}

// arrivals counts the requests so far.
func (s *Shedder) arrivals() (n uint64) {
	parts := s.parts.Load() // read first, so that it cannot exceed the rest
	for i := range s.classes {
		n += s.classes[i].admitted.Load() + s.classes[i].refused.Load()
	}
	return n - parts
}

func (s *Shedder) inFlight() uint64 {
	finished := s.finished.Load() // read first, so that it cannot exceed admitted
	var admitted uint64
	for i := range s.classes {
		admitted += s.classes[i].admitted.Load()
	}
	return admitted - min(finished, admitted)
}

type atomicFloat struct{ bits atomic.Uint64 }

func (f *atomicFloat) load() float64   { return math.Float64frombits(f.bits.Load()) }
func (f *atomicFloat) store(v float64) { f.bits.Store(math.Float64bits(v)) }
