package api

// Stock is where a product's units are. Free + Held + Sold = Stocked.
type Stock struct {
	Product ProductID `json:"product_id"`
	Free    int64     `json:"free"`
	Held    int64     `json:"held"`
	Sold    int64     `json:"sold"`
	Stocked int64     `json:"stocked"`
}

// Restock sets the number of free units.
type Restock struct {
	Product ProductID `json:"product_id"`
	Free    int64     `json:"free"`
}

// HoldState is how far an order's claim on stock has come.
type HoldState string

// The states of a hold.
const (
	HoldHeld     HoldState = "held"
	HoldSold     HoldState = "sold"
	HoldReleased HoldState = "released"
)

// Reservation asks for all of an order's units, or none.
type Reservation struct {
	Order OrderID `json:"order_id"`
	Items []Item  `json:"items"`
}

// Hold is an order's claim on stock.
type Hold struct {
	Order OrderID   `json:"order_id"`
	State HoldState `json:"state"`
	Items []Item    `json:"items"`
}

// The inventory's endpoints.
var (
	// FreeStock is for pages, and may be half a second old.
	FreeStock = idempotent[ProductID, int64](Inventory, "free-stock")
	SetStock  = idempotent[Restock, Stock](Inventory, "set-stock")
	// Reserve answers Conflict if a product is sold out or the order was released.
	Reserve      = idempotent[Reservation, None](Inventory, "reserve")
	CommitStock  = idempotent[OrderID, None](Inventory, "commit-stock")
	ReleaseStock = idempotent[OrderID, None](Inventory, "release-stock")
	// ListHolds pages by order id, for the audit.
	ListHolds = idempotent[PageRequest, Page[Hold]](Inventory, "list-holds")
	// ListStock pages by product id, for the audit. Free and Stocked come from the buckets and Held and Sold
	// from the holds, in one snapshot, so the sum is a real check.
	ListStock = idempotent[PageRequest, Page[Stock]](Inventory, "list-stock")
)
