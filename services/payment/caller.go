package payment

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
)

// A caller waits for the outcome of its payment. Handing that over in the reply saves an event, and so a write and
// a message, for nearly every order. Exactly one of the two must carry it, so the driver and the caller's
// patience race for one flag. A nil caller is one that has left.
type caller struct {
	decided atomic.Bool
	reply   chan reply
}

type reply struct {
	record api.PaymentRecord
	err    error
}

func newCaller() *caller { return &caller{reply: make(chan reply, 1)} }

// hold reports whether the caller is still there. If so, it now stays until it is told.
func (c *caller) hold() bool { return c != nil && c.decided.CompareAndSwap(false, true) }

func (c *caller) tell(record api.PaymentRecord, err error) {
	if c != nil {
		c.reply <- reply{record, err}
	}
}

// await returns the outcome, or meanwhile if none comes in time. After an error the caller asks again, so needs no event.
func (c *caller) await(ctx context.Context, meanwhile api.PaymentRecord) (api.PaymentRecord, error) {
	select {
	case r := <-c.reply:
		return r.record, r.err
	case <-time.After(patience):
	case <-ctx.Done():
	}
	if c.decided.CompareAndSwap(false, true) {
		return meanwhile, nil
	}
	select {
	case r := <-c.reply:
		return r.record, r.err
	case <-ctx.Done():
		return api.PaymentRecord{}, ctx.Err()
	}
}
