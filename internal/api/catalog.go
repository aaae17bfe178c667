package api

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// ProductID identifies a product.
type ProductID int64

// FirstProduct is the lowest id. The others follow it without gaps.
const FirstProduct ProductID = 10001

// The limits of the catalogue. Lengths are in characters.
const (
	MaxProducts    = 1_000_000
	MaxProductName = 120
	MaxPriceCents  = 100_000_000
	MaxReview      = 2000
	maxReviewID    = 200
)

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
}

// ProductsRequest asks for products in order of id.
type ProductsRequest struct {
	PageRequest
	Category string `json:"category,omitempty"`
	// Descriptions asks for those too. They are most of a product's bytes.
	Descriptions bool `json:"descriptions,omitempty"`
}

// Validate bounds the page, and refuses an unknown category.
func (r ProductsRequest) Validate() error {
	if r.Category != "" && !slices.Contains(Categories, r.Category) {
		return Errorf(Invalid, "category must be one of %s", strings.Join(Categories, ", "))
	}
	return r.PageRequest.Validate()
}

// NewReview adds a review. A second one with the same ID is ignored.
type NewReview struct {
	ID      string    `json:"id"`
	Product ProductID `json:"product_id"`
	Rating  int       `json:"rating"`
	Text    string    `json:"text"`
}

// Validate bounds the review. A rating needs no text.
func (r NewReview) Validate() error {
	if r.Rating < 1 || r.Rating > 5 {
		return Errorf(Invalid, "rating must be 1 to 5, not %d", r.Rating)
	}
	return cmp.Or(checkLine("a review's id", r.ID, maxReviewID), CheckText("text", r.Text, MaxReview))
}

// ProductUpdate changes a product. A nil field stays as it is.
type ProductUpdate struct {
	Product    ProductID `json:"product_id"`
	Name       *string   `json:"name,omitempty"`
	PriceCents *int64    `json:"price_cents,omitempty"`
}

// Validate bounds the name and the price.
func (u ProductUpdate) Validate() error {
	if u.PriceCents != nil && (*u.PriceCents < 1 || *u.PriceCents > MaxPriceCents) {
		return Errorf(Invalid, "price_cents must be 1 to %d, not %d", MaxPriceCents, *u.PriceCents)
	}
	if u.Name == nil {
		return nil
	}
	if strings.TrimSpace(*u.Name) == "" {
		return Errorf(Invalid, "name must not be blank")
	}
	return CheckText("name", *u.Name, MaxProductName)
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
	// PriceProducts reads the database, never a cache. It answers in the order asked, without descriptions, or NotFound.
	PriceProducts = idempotent[[]ProductID, []Product](Catalog, "price-products")
	AddReview     = idempotent[NewReview, None](Catalog, "add-review")
	UpdateProduct = idempotent[ProductUpdate, Product](Catalog, "update-product")
	// HotProducts lists the most viewed products of the replica that answers.
	HotProducts = idempotent[None, []HotProduct](Catalog, "hot-products")
)

// ProductChanged follows every change to a product or its reviews.
var ProductChanged = event[Product]("product-changed")
