package api

// Ad is an advertisement that leads to a search.
type Ad struct {
	Headline string `json:"headline"`
	Text     string `json:"text"`
	Query    string `json:"query" doc:"The search that the ad leads to."`
}

// GetAds takes a category.
var GetAds = idempotent[string, []Ad](Ads, "get-ads")
