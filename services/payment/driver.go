package payment

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/internal/trace"
)

// drive takes one turn at a leased payment, in the background and in the trace that began it.
// The lanes bound these goroutines: one that finds no room puts its payment off and ends.
func (s *service) drive(p payment, c *caller) {
	if !s.leases.take(p.PaymentRecord) {
		c.tell(p.PaymentRecord, nil)
		return
	}
	s.drivers.Go(func() {
		defer s.leases.drop(p.PaymentRecord)
		ctx, span := trace.Resume(s.running, p.trace, "settle-payment")
		record, err := s.turn(ctx, p, c)
		span.End(err)
		c.tell(record, err)
	})
}

// turn asks the channel and writes down what came of it. If that write fails, the lease runs out and the question is put again.
func (s *service) turn(ctx context.Context, p payment, c *caller) (api.PaymentRecord, error) {
	if p.expired() {
		// Written before the channel is told, so that no other replica can call it paid while it is being refunded.
		cancelling, err := s.store.expire(ctx, p.Order)
		if err != nil || !cancelling.made {
			return cancelling.PaymentRecord, err
		}
		p = cancelling.payment
	}
	next := s.consult(ctx, p)
	announce := next.State.Final() && !c.hold()
	// A replica that is stopping still writes, which hands the payment on without waiting for the lease to end.
	saved, err := s.store.advance(context.WithoutCancel(ctx), p.State, next, announce)
	if err == nil && saved.made {
		s.settled.count(next.State)
	}
	return saved.PaymentRecord, err
}

// consult returns the payment as the channel's answers leave it. Without an answer it is unchanged: unknown is not unpaid.
func (s *service) consult(ctx context.Context, p payment) payment {
	for {
		status, err := s.channels.ask(ctx, p)
		if problem, ok := errors.AsType[*api.Error](err); ok && problem.Kind < api.Busy {
			s.env.Log.WarnContext(ctx, "the channel rejects this request", "order", p.Order, "channel", p.Channel, "error", err)
		}
		if err != nil {
			return p
		}
		// A void that came too late is followed by the refund at once.
		tooLate := p.State == api.PaymentCancelling && status == api.ChargeApproved && p.heard != status
		if p = p.after(status); !tooLate {
			return p
		}
	}
}

// poll takes up what is due: payments that were put off, handed over, or left behind by a dead replica.
// It passes over channels that have no room, so those that are stuck never hide those that are not.
func (s *service) poll(ctx context.Context) (more bool) {
	ready := slices.DeleteFunc(slices.Clone(api.Channels), func(c api.Channel) bool {
		return !s.channels.worked(c) || !s.channels.available(c)
	})
	due, err := s.store.claim(ctx, ready)
	if err != nil {
		return false // The database's guard counts it, and the next poll tries again.
	}
	for _, p := range due {
		if s.channels.worked(p.Channel) { // It may have changed lanes during the claim. If so, its lease runs out.
			s.drive(p, nil)
		}
	}
	return len(due) == pollBatch
}

// renew keeps other replicas off the payments that are waiting for a slow channel here.
func (s *service) renew(ctx context.Context) (more bool) {
	if orders := s.leases.olderThan(renewEvery); len(orders) > 0 {
		_ = s.store.renew(ctx, orders) // At worst another replica asks the same question.
	}
	return false
}

// leases are the payments that this replica is driving. They save work, and nothing else rests on them: two drivers
// of one payment get the same answer from its channel, and only the first moves its row.
type leases struct {
	mu    sync.Mutex
	since map[api.PaymentRecord]time.Time // the key includes the state, so a cancellation need not wait for its charge
}

func (l *leases) take(p api.PaymentRecord) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, taken := l.since[p]; taken {
		return false
	}
	if l.since == nil {
		l.since = map[api.PaymentRecord]time.Time{}
	}
	l.since[p] = time.Now()
	return true
}

func (l *leases) drop(p api.PaymentRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.since, p)
}

func (l *leases) olderThan(age time.Duration) []api.OrderID {
	l.mu.Lock()
	defer l.mu.Unlock()
	var orders []api.OrderID
	for p, since := range l.since {
		if time.Since(since) >= age {
			orders = append(orders, p.Order)
		}
	}
	return orders
}

type settledCounter map[api.PaymentState]prometheus.Counter

func newSettledCounter(env *host.Env) settledCounter {
	vec := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "watertight_payments_settled_total", Help: "Payments that a channel has settled, by outcome.",
	}, []string{"state"})
	env.Metrics.MustRegister(vec)
	counters := settledCounter{}
	for _, state := range []api.PaymentState{api.PaymentPaid, api.PaymentDeclined, api.PaymentVoided, api.PaymentRefunded} {
		counters[state] = vec.WithLabelValues(string(state))
	}
	return counters
}

func (c settledCounter) count(state api.PaymentState) {
	if state.Final() {
		c[state].Inc()
	}
}
