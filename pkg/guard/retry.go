package guard

import (
	"errors"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
)

const (
	maxDoublings = 3   // of the backoff
	jitter       = 0.5 // so that callers who failed together do not return together

	budgetAtStart = 10  // lets a guard retry before it has earned anything
	budgetCap     = 100 // covers the calls in flight when a replica dies; a calm hour cannot fund a storm
)

// Signals from our steps to the failsafe-go policy around them. No caller sees one.
var (
	errRetry     = errors.New("retry approved")
	errHedgeLost = errors.New("hedge gave no answer")
)

// retry returns failsafe-go's retry policy, set to repeat only what approveRetry approves.
func (c *chain) retry() failsafe.Policy[any] {
	r := c.policy.Retry
	return retrypolicy.NewBuilder[any]().
		HandleErrors(errRetry).
		WithMaxAttempts(r.Attempts).
		WithBackoff(r.Backoff, r.Backoff<<maxDoublings).
		WithJitterFactor(jitter).
		Build()
}

// approveRetry decides whether a failed attempt is worth another. Left to itself,
// failsafe-go would pause past the deadline, consult its budget only after the pause,
// and then report the spent budget in place of the real error.
func (c *chain) approveRetry(exec execution, inner next) *result {
	r := inner(exec)
	retries := exec.Retries()
	if judge(exec.Context(), r.Error) != faulted || retries+1 >= c.policy.Retry.Attempts {
		return r
	}
	longestPause := time.Duration(float64(c.policy.Retry.Backoff<<min(retries, maxDoublings)) * (1 + jitter))
	resume := time.Now().Add(longestPause)
	if !resume.Before(c.deadline(exec)) || endsBy(exec.Context(), resume) || !c.afford() {
		return r
	}
	c.report(exec.Context(), Retried, r.Error)
	return failed(errRetry)
}

// hedge returns failsafe-go's hedge policy, set to wait on when the second copy loses.
func (c *chain) hedge() failsafe.Policy[any] {
	return hedgepolicy.NewBuilderWithDelay[any](c.policy.Hedge).
		CancelIf(func(_ any, err error) bool { return !errors.Is(err, errHedgeLost) }).
		Build()
}

// approveHedge charges a second copy to the budget, and lets it win only with an answer.
// By default failsafe-go takes the first result, so a quick failure beats a slow success.
func (c *chain) approveHedge(exec execution, inner next) *result {
	if !exec.IsHedge() {
		return inner(exec)
	}
	if !exec.IsCanceled() && c.afford() {
		c.report(exec.Context(), Hedged, nil)
		if r := inner(exec); classify(r.Error) == answered {
			return r
		}
	}
	return failed(errHedgeLost)
}

// afford pays for one extra attempt, if it can.
func (c *chain) afford() bool {
	r := c.policy.Retry
	if unlimited := r.Budget >= float64(max(r.Attempts-1, 1)); unlimited || c.budget.spend() {
		return true
	}
	c.metrics.overBudget.Add(1)
	return false
}

// A budget holds extra attempts to a share of the calls made. failsafe-go's budget limits
// only the retries in flight, which is no limit at all when failures are quick.
type budget struct {
	mu    sync.Mutex
	saved float64
}

func (b *budget) earn(share float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.saved = min(b.saved+share, budgetCap)
}

func (b *budget) spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.saved < 1 {
		return false
	}
	b.saved--
	return true
}
