package order

import (
	"context"
	"errors"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/db"
)

var errShipping = api.Errorf(api.Conflict, "the order can no longer be changed: shipping has begun")

// cancel writes the decision first, so a payment that lands afterwards finds the order gone and is refunded.
// An order that has already ended is returned as it is.
func (s *service) cancel(ctx context.Context, ref api.OrderRef) (api.OrderView, error) {
	var undo step
	o, err := s.change(ctx, ref, func(tx *db.Tx, o order) (order, error) {
		switch o.State {
		case api.OrderPending:
			undo = stepRelease // Payment is never called before the row says paying.
		case api.OrderPaying, api.OrderPaid:
			undo = stepRefund
		default:
			return o, nil
		}
		return s.store.move(tx, o, api.OrderCancelled, undo)
	})
	if err == nil && undo != "" {
		o = s.saga.drive(ctx, o, func(o order) bool { return !o.settling() })
	}
	return o.view(), err
}

func (s *service) changeAddress(ctx context.Context, c api.AddressChange) (api.OrderView, error) {
	o, err := s.change(ctx, c.OrderRef, func(tx *db.Tx, o order) (order, error) {
		if o.settling() || o.Step == stepDone {
			return o, api.Errorf(api.Conflict, "the order can no longer be changed: it has ended as %s", o.State)
		}
		o.Address = c.Address
		return o, setAddress(tx, o)
	})
	return o.view(), err
}

// change runs fn on a locked order that has not been claimed for shipping.
func (s *service) change(ctx context.Context, ref api.OrderRef, fn func(*db.Tx, order) (order, error)) (order, error) {
	o, err := db.Write(ctx, s.store.db, func(tx *db.Tx) (order, error) {
		o, err := selectOrder(tx, ref, tx.ForUpdate())
		if err != nil {
			return o, err
		}
		if o.Step == stepShip || o.State == api.OrderShipped {
			return o, errShipping
		}
		return fn(tx, o)
	})
	if errors.Is(err, errNoOrder) {
		if _, err = s.lookEverywhere(ctx, ref); err == nil {
			err = api.Errorf(api.Unavailable, "the order is accepted, but cannot be changed yet; ask again shortly")
		}
	}
	return o, err
}
