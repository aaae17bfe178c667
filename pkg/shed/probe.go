package shed

import (
	"context"
	"fmt"
	"os"
	"time"
)

// A pipe measures the queue by standing in it. A byte written to the pipe reaches its reader the
// way a request reaches its handler: behind every socket that became readable earlier, and then
// behind every runnable goroutine. A late timer would show neither, because the scheduler runs
// a timer's goroutine next.
type pipe struct{ r, w *os.File }

func newPipe() (pipe, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return pipe{}, fmt.Errorf("shed: open the probe's pipe: %w", err)
	}
	return pipe{r, w}, nil
}

// cross returns once it has been through the queue.
func (p pipe) cross() error {
	// Unless a core is idle, this goroutine starts only after Read has parked ours.
	go func() {
		if _, err := p.w.Write([]byte{0}); err != nil {
			p.close() // fails the Read
		}
	}()
	if _, err := p.r.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("shed: read the probe's pipe: %w", err)
	}
	return nil
}

func (p pipe) close() {
	_ = p.w.Close()
	_ = p.r.Close()
}

// A probe is one trip through the queue.
type probe struct {
	sent     time.Time
	arrivals uint64 // the Shedder's count when the probe was sent
	back     chan probeResult
}

type probeResult struct {
	delay time.Duration
	err   error
}

func (s *Shedder) sendProbe(cross func() error) probe {
	p := probe{sent: time.Now(), arrivals: s.arrivals(), back: make(chan probeResult, 1)}
	go func() {
		err := cross()
		p.back <- probeResult{s.waited(p), err}
	}()
	return p
}

// waited returns how long p has waited so far, less the part that a short queue explains.
// The requests that reached Admit in the meantime were the ones ahead of it.
func (s *Shedder) waited(p probe) time.Duration {
	ahead := max(s.arrivals(), p.arrivals) - p.arrivals
	return excess(time.Since(p.sent), max(ahead, s.inFlight()))
}

// run sleeps until Admit wakes it, then watches the queue until all is calm.
func (s *Shedder) run(ctx context.Context, cross func() error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.wake:
			if err := s.watch(ctx, cross); err != nil {
				return err
			}
		}
	}
}

func (s *Shedder) watch(ctx context.Context, cross func() error) error {
	defer s.publish(&controller{})
	ticker := time.NewTicker(tick)
	defer ticker.Stop()

	c := controller{target: s.target}
	p := s.sendProbe(cross)
	var delay time.Duration
	for looked := time.Now(); ; looked = time.Now() {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		ticks := min(max(int(time.Since(looked)/tick), 1), mostMissed)
		select {
		case result := <-p.back:
			delay = result.delay
			if c.observe(delay, ticks); result.err != nil || c.calm() {
				return result.err
			}
			p = s.sendProbe(cross)
		default:
			// A probe still in the queue already proves a delay of its own age.
			c.observe(max(delay, s.waited(p)), ticks)
		}
		s.publish(&c)
	}
}

func (s *Shedder) publish(c *controller) {
	for i := range s.classes {
		s.classes[i].share.store(c.gates[i].share)
	}
	s.delay.store(c.delay.Seconds())
	s.pressure.store(c.pressure)
}
