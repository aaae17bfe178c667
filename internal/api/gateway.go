package api

// RuleCount is how often a limit has applied since the gateway started.
type RuleCount struct {
	Name    string `json:"name"`
	Matched uint64 `json:"matched"`
	// Refused counts requests over the limit, whether the rule rejected them, served a copy or only observed.
	Refused uint64 `json:"refused"`
}

// Traffic is what one gateway is doing about its load.
type Traffic struct {
	Level int         `json:"level"`
	Rules []RuleCount `json:"rules"`
}

// GetTraffic is served on the gateway's internal port.
var GetTraffic = idempotent[None, Traffic](Gateway, "get-traffic")
