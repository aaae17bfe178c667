package api

// The recommendation service's endpoints.
var (
	Recommend   = idempotent[ProductID, []Product](Recommendation, "recommend")
	Bestsellers = idempotent[None, []Product](Recommendation, "bestsellers")
)
