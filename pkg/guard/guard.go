package guard

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/failsafe-go/failsafe-go"

	"github.com/watertight-shop/watertight/pkg/bulkhead"
)

// A Guard applies a [Policy] to calls. Calls made through one guard share its bulkhead,
// breaker and budget: make one per endpoint, one per dependency, or one for several.
// It is safe for concurrent use, and is a [prometheus.Collector].
type Guard struct {
	name    string
	observe func(context.Context, Event)

	updating sync.Mutex
	chain    atomic.Pointer[chain]

	// What outlives a change of policy.
	permits   *bulkhead.Semaphore
	fallbacks *bulkhead.Semaphore
	breaker   breaker
	budget    budget
	metrics   *metrics
}

// New returns a guard, or the reason why the policy makes no sense. The name labels its
// metrics and errors. If observe is not nil it is told of every [Event], on the
// goroutine of the call concerned, so it must be quick.
func New(name string, p Policy, observe func(context.Context, Event)) (*Guard, error) {
	g := &Guard{
		name:      name,
		observe:   observe,
		permits:   bulkhead.NewSemaphore(bulkhead.Limits{}),
		fallbacks: bulkhead.NewSemaphore(bulkhead.Limits{}),
		budget:    budget{saved: budgetAtStart},
	}
	g.metrics = newMetrics(g)
	if err := g.Update(p); err != nil {
		return nil, err
	}
	return g, nil
}

// Name returns the name given to [New].
func (g *Guard) Name() string { return g.name }

// Policy returns the policy in force.
func (g *Guard) Policy() Policy { return g.chain.Load().policy }

// Update puts a new policy in force, or changes nothing and says what is wrong with it.
// Permits in use stay counted, the budget keeps its balance and the breaker its state.
// Calls in flight finish under the time limits they started with.
func (g *Guard) Update(p Policy) error {
	if err := p.Validate(); err != nil {
		return fmt.Errorf("policy for %s: %w", g.name, err)
	}
	g.updating.Lock()
	g.permits.Resize(p.Bulkhead)
	g.fallbacks.Resize(bulkhead.Limits{Size: p.Fallback.Size})
	moved := g.breaker.configure(p.Breaker)
	g.chain.Store(newChain(g, p))
	g.updating.Unlock()

	g.report(context.Background(), moved, nil)
	return nil
}

// Do makes call under the guard's policy, and returns what its last attempt returned.
// A call that was never made fails with [ErrOpen], [bulkhead.ErrFull] or the context's error.
//
// The context given to call ends when call returns, so read a response's body inside it.
// With a hedge, two copies of call may run at once: return results, do not share them.
func Do[T any](ctx context.Context, g *Guard, call func(context.Context) (T, error)) (T, error) {
	c := g.chain.Load()
	v, err := failsafe.With(c.steps...).WithContext(ctx).GetWithExecution(func(exec execution) (_ any, err error) {
		ctx, cancel := context.WithDeadline(exec.Context(), c.attemptDeadline(exec))
		defer cancel()
		// A panic must stop here: further out it would skip the steps' accounting,
		// and on a hedge's goroutine it would end the process.
		defer bulkhead.Recover(ctx, &err)
		return call(ctx)
	})
	// One guard serves calls of many result types, so results cross the chain as any.
	value, _ := v.(T) // the zero value, if no attempt was made
	return value, err
}

// DoOrElse is [Do] with a fallback for when the callee is unavailable. The fallback is
// given the cause, and what it returns is the result. It is not run for an answer such
// as "not found", nor once ctx has ended, so leave it time: keep Deadline below the caller's.
// It is never run if the policy's Fallback.Size is zero.
func DoOrElse[T any](
	ctx context.Context,
	g *Guard,
	call func(context.Context) (T, error),
	fallback func(ctx context.Context, cause error) (T, error),
) (T, error) {
	value, err := Do(ctx, g, call)
	if classify(err) == answered {
		return value, err
	}
	return fallBack(ctx, g, err, fallback)
}

// fallBack keeps a fallback inside its bound. It stands in for failsafe-go's fallback,
// which has no bound, and whose function is fixed when the chain is built.
func fallBack[T any](ctx context.Context, g *Guard, cause error, fallback func(context.Context, error) (T, error)) (value T, err error) {
	bound := g.Policy().Fallback
	if bound.Size == 0 {
		return value, cause
	}
	release, err := g.fallbacks.Acquire(ctx)
	if err != nil {
		return value, cause
	}
	defer release()
	if bound.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, bound.Timeout)
		defer cancel()
	}
	defer bulkhead.Recover(ctx, &err)
	if value, err = fallback(ctx, cause); err == nil {
		g.report(ctx, FellBack, cause)
	}
	return value, err
}
