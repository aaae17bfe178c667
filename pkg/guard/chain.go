package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/common"

	"github.com/watertight-shop/watertight/pkg/bulkhead"
)

type (
	execution = failsafe.Execution[any]
	result    = common.PolicyResult[any]
	next      = func(execution) *result
)

// A step is a function that can stand in a failsafe-go chain, as middleware does in a server.
type step func(execution, next) *result

func (s step) ToExecutor(any) any { return s }

func (s step) Apply(inner next) next {
	return func(exec execution) *result { return s(exec, inner) }
}

func failed(err error) *result { return &result{Error: err, Done: true} }

// A chain is one policy, turned into failsafe-go policies. It never changes.
type chain struct {
	*Guard
	policy Policy
	steps  []failsafe.Policy[any] // outermost first
}

func newChain(g *Guard, p Policy) *chain {
	c := &chain{Guard: g, policy: p}
	c.steps = append(c.steps, step(c.account))
	if p.Retry.Attempts > 1 {
		c.steps = append(c.steps, c.retry(), step(c.approveRetry))
	}
	if p.Hedge > 0 {
		c.steps = append(c.steps, c.hedge(), step(c.approveHedge))
	}
	// These two count even when switched off, so that they can be switched on under load.
	c.steps = append(c.steps, step(c.isolate), step(c.consultBreaker))
	return c
}

// deadline is when the whole call must end, as far as the policy is concerned.
func (c *chain) deadline(exec execution) time.Time {
	return exec.StartTime().Add(c.policy.Deadline)
}

// attemptDeadline is when an attempt that starts now must end. It goes into the attempt's
// context, because failsafe-go's timeout only cancels, and so leaves no deadline to pass on.
func (c *chain) attemptDeadline(exec execution) time.Time {
	deadline := c.deadline(exec)
	if timeout := c.policy.Timeout; timeout > 0 {
		if end := time.Now().Add(timeout); end.Before(deadline) {
			return end
		}
	}
	return deadline
}

// account lets each call earn its share of the budget, and measures it.
func (c *chain) account(exec execution, inner next) *result {
	c.metrics.begun.Add(1)
	c.budget.earn(c.policy.Retry.Budget)
	r := inner(exec)
	c.metrics.calls[judge(exec.Context(), r.Error)].Add(1)
	c.metrics.duration.Observe(exec.ElapsedTime().Seconds())
	return r
}

// isolate holds a permit for the length of an attempt. It stands in for failsafe-go's
// bulkhead, whose queue has no length and whose size is fixed.
func (c *chain) isolate(exec execution, inner next) *result {
	ctx := exec.Context()
	if limits := c.policy.Bulkhead; limits.Queue > 0 {
		// Most waits end by themselves before the deadline, and need no second timer.
		if deadline := c.deadline(exec); limits.Wait == 0 || time.Until(deadline) <= limits.Wait {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline)
			defer cancel()
		}
	}
	release, err := c.permits.Acquire(ctx)
	if err != nil {
		if exec.IsCanceled() {
			return failed(err)
		}
		return c.refuse(exec, bulkhead.ErrFull)
	}
	defer release()
	return inner(exec)
}

// consultBreaker asks the breaker before an attempt, and tells it how the attempt went.
func (c *chain) consultBreaker(exec execution, inner next) *result {
	ctx := exec.Context()
	pass, moved, ok := c.breaker.admit(c.policy.Deadline)
	c.report(ctx, moved, nil)
	if !ok {
		c.metrics.shortCircuits.Add(1)
		return c.refuse(exec, ErrOpen)
	}
	c.metrics.attempts.Add(1)
	start := time.Now()
	r := inner(exec)
	outcome := judge(ctx, r.Error)
	if outcome == faulted && errors.Is(r.Error, context.DeadlineExceeded) {
		c.metrics.timeouts.Add(1)
	}
	c.report(ctx, c.breaker.record(pass, outcome, time.Since(start)), r.Error)
	return r
}

func (c *chain) refuse(exec execution, reason error) *result {
	err := fmt.Errorf("%s: %w", c.name, reason)
	c.report(exec.Context(), Refused, err)
	return failed(err)
}
