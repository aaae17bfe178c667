package guard_test

import (
	"context"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	failsafebulkhead "github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"

	"github.com/watertight-shop/watertight/pkg/bulkhead"
	"github.com/watertight-shop/watertight/pkg/guard"
)

// BenchmarkGuard is a call that succeeds under fallback, retry, bulkhead, breaker and timeout,
// with the guard's deadline, budget and metrics on top.
func BenchmarkGuard(b *testing.B) {
	g := newGuard(b, guard.Policy{
		Fallback: guard.Fallback{Size: 10},
		Deadline: time.Minute,
		Retry:    guard.Retry{Attempts: 2, Backoff: 10 * ms, Budget: 0.1},
		Bulkhead: bulkhead.Limits{Size: 10, Queue: 10, Wait: 100 * ms},
		Breaker:  guard.Breaker{Failures: 10, Of: 20, Slow: time.Second, SlowCalls: 10, OpenFor: rest},
		Timeout:  10 * time.Second,
	})
	call := func(context.Context) (string, error) { return "reply", nil }
	orElse := func(context.Context, error) (string, error) { return "fallback", nil }
	b.ReportAllocs()
	for b.Loop() {
		if got, _ := guard.DoOrElse(b.Context(), g, call, orElse); got != "reply" {
			b.Fatal(got)
		}
	}
}

// BenchmarkFailsafe is the baseline: the same call under failsafe-go's own five policies.
func BenchmarkFailsafe(b *testing.B) {
	executor := failsafe.With(
		fallback.NewWithResult("fallback"),
		retrypolicy.NewBuilder[string]().WithMaxAttempts(2).WithBackoff(10*ms, 80*ms).WithJitterFactor(0.5).Build(),
		failsafebulkhead.NewBuilder[string](10).WithMaxWaitTime(100*ms).Build(),
		circuitbreaker.NewBuilder[string]().WithFailureThresholdRatio(10, 20).WithDelay(rest).Build(),
		timeout.New[string](10*time.Second),
	)
	call := func(failsafe.Execution[string]) (string, error) { return "reply", nil }
	b.ReportAllocs()
	for b.Loop() {
		if got, _ := executor.WithContext(b.Context()).GetWithExecution(call); got != "reply" {
			b.Fatal(got)
		}
	}
}
