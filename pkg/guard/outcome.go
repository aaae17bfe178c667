package guard

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/watertight-shop/watertight/pkg/bulkhead"
)

// An outcome is what an attempt says about the callee's health.
type outcome int8

const (
	answered  outcome = iota // it is well, even if the answer was no
	faulted                  // it is not
	refused                  // nothing: the attempt was turned away, here or there
	abandoned                // nothing: the caller stopped waiting
)

var outcomeNames = [...]string{answered: "answered", faulted: "failed", refused: "refused", abandoned: "abandoned"}

// Answer marks err as a healthy callee's reply, such as "no such row": it is not retried,
// does not count against the breaker and gets no fallback. [errors.Is] and [errors.As]
// still see err. Answer(nil) is nil.
func Answer(err error) error {
	if err == nil {
		return nil
	}
	return answerError{err}
}

type answerError struct{ error }

func (e answerError) Unwrap() error { return e.error }

type statusError interface {
	error
	GetStatus() int
}

// classify reads the outcome from an error alone.
func classify(err error) outcome {
	if err == nil {
		return answered
	}
	if _, ok := errors.AsType[answerError](err); ok {
		return answered
	}
	if errors.Is(err, ErrOpen) || errors.Is(err, bulkhead.ErrFull) {
		return refused
	}
	if e, ok := errors.AsType[statusError](err); ok {
		switch status := e.GetStatus(); {
		case status == http.StatusTooManyRequests:
			return refused
		case status >= 400 && status < 500:
			return answered
		}
	}
	return faulted
}

// judge is classify, except that nobody is blamed once the caller has gone. Otherwise
// one impatient client could open the breaker for everyone.
func judge(caller context.Context, err error) outcome {
	o := classify(err)
	// The clock is read too, because a socket can notice a deadline before its context does.
	if o == faulted && (caller.Err() != nil || endsBy(caller, time.Now())) {
		return abandoned
	}
	return o
}

// endsBy reports whether the deadline of ctx will have come at t.
func endsBy(ctx context.Context, t time.Time) bool {
	deadline, ok := ctx.Deadline()
	return ok && !deadline.After(t)
}
