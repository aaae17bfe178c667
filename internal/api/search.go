package api

// MaxQuery is the most characters in a search.
const MaxQuery = 100

// SearchRequest is a full-text query.
type SearchRequest struct {
	Query string `json:"query"`
	Limit int    `json:"limit"`
}

// SearchProducts returns the best matches first.
var SearchProducts = idempotent[SearchRequest, []Product](Search, "search-products")
