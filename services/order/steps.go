package order

import (
	"context"
	"errors"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/db"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/internal/rpc"
)

// errPending means that a payment has no outcome yet. An outcome is never guessed.
var errPending = errors.New("the payment is pending")

// steps holds what the saga does. Each step makes calls that are safe to repeat, and then one write.
// It returns the order as last written, also with an error.
//
// A decision to end an order is always written before anything is undone. The other way round,
// a crash between the two would leave an order that goes on without its stock.
type steps struct {
	store   *store
	soldOut *soldOut

	reserveStock               rpc.Func[api.Reservation, api.Reserved]
	commitStock, releaseStock  rpc.Func[api.OrderID, api.None]
	takePayment, cancelPayment rpc.Func[api.PaymentRequest, api.PaymentRecord]
	sendParcel                 rpc.Func[api.ShipRequest, api.Shipment]
}

func newSteps(env *host.Env, store *store, soldOut *soldOut) steps {
	return steps{
		store:         store,
		soldOut:       soldOut,
		reserveStock:  rpc.Bind(env.Client(inventory), api.Reserve),
		commitStock:   rpc.Bind(env.Client(inventory), api.CommitStock),
		releaseStock:  rpc.Bind(env.Client(inventory), api.ReleaseStock),
		takePayment:   rpc.Bind(env.Client(payment), api.Pay),
		cancelPayment: rpc.Bind(env.Client(payment), api.CancelPayment),
		sendParcel:    rpc.Bind(env.Client(shipping), api.Ship),
	}
}

func (s steps) reserve(ctx context.Context, o order) (order, error) {
	reserved, err := s.reserveStock(ctx, api.Reservation{Order: o.ID, Items: o.items()})
	if err != nil {
		return o, err
	}
	if reserved.Held {
		return s.advance(ctx, o, api.OrderPaying, stepPay)
	}
	s.soldOut.watch(reserved.Short)
	// Nothing is held, but an earlier attempt may still be on its way, and find stock. Releasing refuses it.
	return s.advance(ctx, o, api.OrderSoldOut, stepRelease)
}

func (s steps) pay(ctx context.Context, o order) (order, error) {
	record, err := s.takePayment(ctx, o.payment())
	if err != nil {
		return o, err
	}
	switch record.State {
	case api.PaymentPaid:
		if _, err := s.commitStock(ctx, o.ID); err != nil {
			return o, err
		}
		// The order now rests in the database until its packing time is over, and a sweep then takes it to pack.
		return s.advance(ctx, o, api.OrderPaid, stepPack)
	case api.PaymentDeclined:
		return s.advance(ctx, o, api.OrderDeclined, stepRelease)
	case api.PaymentVoided, api.PaymentRefunded: // It stayed pending for too long.
		return s.advance(ctx, o, api.OrderCancelled, stepRelease)
	default:
		return o, errPending
	}
}

// pack claims the order for shipping. That write ends the customer's right to change it, and reads the final address.
func (s steps) pack(ctx context.Context, o order) (order, error) {
	o, err := s.advance(ctx, o, api.OrderPaid, stepShip)
	if err != nil {
		return o, err
	}
	return s.ship(ctx, o) // In this worker, so that orders are claimed no faster than they can be shipped.
}

// ship is a stage of its own only for orders whose first try, in pack, failed.
func (s steps) ship(ctx context.Context, o order) (order, error) {
	if _, err := s.sendParcel(ctx, api.ShipRequest{Order: o.ID, Address: o.Address}); err != nil {
		return o, err
	}
	return s.advance(ctx, o, api.OrderShipped, stepDone)
}

func (s steps) refund(ctx context.Context, o order) (order, error) {
	record, err := s.cancelPayment(ctx, o.payment())
	if err != nil {
		return o, err
	}
	if !record.State.Final() {
		return o, errPending
	}
	return s.advance(ctx, o, o.State, stepRelease)
}

func (s steps) release(ctx context.Context, o order) (order, error) {
	if _, err := s.releaseStock(ctx, o.ID); err != nil {
		return o, err
	}
	return s.advance(ctx, o, o.State, stepDone)
}

func (s steps) advance(ctx context.Context, o order, state api.OrderState, next step) (order, error) {
	moved, err := db.Write(ctx, s.store.db, func(tx *db.Tx) (order, error) { return s.store.move(tx, o, state, next) })
	if err != nil {
		return o, err
	}
	return moved, nil
}
