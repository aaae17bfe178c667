package api

import "time"

// ProductID identifies a product.
type ProductID int64

// FirstProduct is the lowest id. The others follow it without gaps.
const FirstProduct ProductID = 10001

// Product is an entry of the catalogue.
type Product struct {
	ID          ProductID `json:"id"`
	Name        string    `json:"name"`
	Category    string    `json:"category"`
	Description string    `json:"description,omitempty"`
	PriceCents  int64     `json:"price_cents"`
	// Version rises with every change, so that a late event cannot undo a newer one.
	Version int64 `json:"version"`
}

// Categories are the catalogue's departments.
var Categories = []string{
	"audio", "bags", "books", "camping", "clothing", "cycling", "garden", "kitchen", "lighting", "sailing", "tea", "tools",
}

// CategoryOf returns a product's department. Like an article number, the id encodes it,
// which lets the product page ask for ads without first waiting for the catalog.
func CategoryOf(id ProductID) string {
	return Categories[uint64(id-FirstProduct)%uint64(len(Categories))] //nolint:gosec // Any id may map to any category.
}

// Review is a customer's opinion of a product.
type Review struct {
	Rating  int       `json:"rating"`
	Text    string    `json:"text"`
	Written time.Time `json:"written"`
}

// ProductDetail is a product with its latest reviews.
type ProductDetail struct {
	Product Product  `json:"product"`
	Reviews []Review `json:"reviews"`
	// Stale marks the last known copy, served because the database did not answer.
	Stale bool `json:"stale,omitempty"`
}

// ProductsRequest asks for products in order of id.
type ProductsRequest struct {
	PageRequest
	Category string `json:"category,omitempty"`
}

// NewReview adds a review. A second one with the same ID is ignored.
type NewReview struct {
	ID      string    `json:"id"`
	Product ProductID `json:"product_id"`
	Rating  int       `json:"rating"`
	Text    string    `json:"text"`
}

// PriceChange sets a product's price.
type PriceChange struct {
	Product    ProductID `json:"product_id"`
	PriceCents int64     `json:"price_cents"`
}

// HotProduct is an entry in the list of most viewed products.
type HotProduct struct {
	Product ProductID `json:"product_id"`
	Hits    int64     `json:"hits"`
	Hot     bool      `json:"hot"`
}

// The catalog's endpoints.
var (
	GetProduct   = idempotent[ProductID, ProductDetail](Catalog, "get-product")
	ListProducts = idempotent[ProductsRequest, Page[Product]](Catalog, "list-products")
	// PriceProducts reads the database, never a cache. It answers in the order asked, or NotFound.
	PriceProducts = idempotent[[]ProductID, []Product](Catalog, "price-products")
	AddReview     = idempotent[NewReview, None](Catalog, "add-review")
	SetPrice      = idempotent[PriceChange, Product](Catalog, "set-price")
	HotProducts   = idempotent[None, []HotProduct](Catalog, "hot-products")
)

// ProductChanged follows every change to a product or its reviews.
var ProductChanged = event[Product]("product-changed")
