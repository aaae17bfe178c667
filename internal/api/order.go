package api

import "time"

// OrderID is lower-case hex, so that Go, SQLite and PostgreSQL sort it alike.
type OrderID string

// Customer is who an order belongs to.
type Customer struct {
	ID string `json:"id"`
	// Phone is empty for a guest.
	Phone string `json:"phone,omitempty"`
}

// The limits of an order.
const (
	MaxItems          = 50
	MaxQuantity       = 100
	MaxAddress        = 500
	MaxIdempotencyKey = 200
)

// Item is a quantity of one product.
type Item struct {
	Product  ProductID `json:"product_id"`
	Quantity int       `json:"quantity" minimum:"1" maximum:"100"`
}

// Line is an item with the name and price it had when it was ordered.
type Line struct {
	Item
	Name       string `json:"name"`
	PriceCents int64  `json:"price_cents"`
}

// OrderState is where an order stands.
type OrderState string

// An order goes from pending to paying, paid and shipped, or it ends early with its stock and money returned.
const (
	OrderPending   OrderState = "pending"
	OrderPaying    OrderState = "paying"
	OrderPaid      OrderState = "paid"
	OrderShipped   OrderState = "shipped"
	OrderSoldOut   OrderState = "sold_out"
	OrderDeclined  OrderState = "declined"
	OrderCancelled OrderState = "cancelled"
)

// NewOrder places an order. The same customer and key always name the same order.
type NewOrder struct {
	Customer Customer `json:"customer"`
	Key      string   `json:"key"`
	Items    []Item   `json:"items"`
	Address  string   `json:"address"`
	// Channel is DefaultChannel if empty.
	Channel Channel `json:"channel,omitempty"`
}

// OrderView is an order as its customer sees it.
type OrderView struct {
	ID         OrderID    `json:"id"`
	State      OrderState `json:"state"`
	TotalCents int64      `json:"total_cents"`
	Items      []Line     `json:"items"`
	Address    string     `json:"address"`
	Channel    Channel    `json:"channel"`
	Placed     time.Time  `json:"placed"`
}

// OrderRef names an order. Another customer's order is NotFound.
type OrderRef struct {
	Customer string  `json:"customer"`
	Order    OrderID `json:"order_id"`
}

// OrdersRequest asks for a customer's orders, newest first.
type OrdersRequest struct {
	PageRequest
	Customer string `json:"customer"`
}

// AddressChange sends an order elsewhere.
type AddressChange struct {
	OrderRef
	Address string `json:"address"`
}

// OrderRecord is an order as the audit sees it.
type OrderRecord struct {
	ID         OrderID    `json:"id"`
	State      OrderState `json:"state"`
	TotalCents int64      `json:"total_cents"`
	Items      []Item     `json:"items"`
	// Working says that the saga is still moving stock, money or a parcel for this order.
	// A paid order that only waits to be packed is not working.
	Working bool `json:"working"`
	// Changed is when the order last changed.
	Changed time.Time `json:"changed"`
}

// Sale is the news that an order was paid.
type Sale struct {
	Order      OrderID  `json:"order_id"`
	Customer   Customer `json:"customer"`
	Items      []Item   `json:"items"`
	TotalCents int64    `json:"total_cents"`
}

// The order service's endpoints.
var (
	// PlaceOrder answers once the order is on disk. Its state is pending if the stock is not yet held,
	// and the error is Conflict if it is sold out.
	PlaceOrder = idempotent[NewOrder, OrderView](Order, "place-order")
	GetOrder   = idempotent[OrderRef, OrderView](Order, "get-order")
	ListOrders = idempotent[OrdersRequest, Page[OrderView]](Order, "list-orders")
	// CancelOrder and ChangeAddress answer Conflict once shipping has begun.
	CancelOrder   = idempotent[OrderRef, OrderView](Order, "cancel-order")
	ChangeAddress = idempotent[AddressChange, OrderView](Order, "change-address")
	// ListOrderRecords pages by order id, for the audit.
	ListOrderRecords = idempotent[PageRequest, Page[OrderRecord]](Order, "list-order-records")
	// SpooledOrders counts the accepted orders that this replica has not yet written to the database.
	SpooledOrders = idempotent[None, int](Order, "spooled-orders")
)

// OrderSold is published once for each order that is paid.
var OrderSold = event[Sale]("order-sold")
