package main

var load = board{
	name: "load", title: "Load test", about: "The shop as its simulated customers see it: cli is a load test, monitoring the background traffic.",
	rows: [][]panel{{
		lines("Offered", perSecond, "Journeys that are due, whether or not the shop keeps up.",
			query{"{{service}}", "sum by (service) (load_offered_rate)"}),
		stack("Outcomes", perSecond, "Degraded and stale are correct replies that say what they lack. Wrong is never acceptable.",
			query{"{{outcome}}", rate("outcome", "load_requests_total")}),
		lines("Goodput by step", perSecond, "Steps that were answered correctly and in time.",
			query{"{{step}}", rate("step", `load_requests_total{outcome=~"good|degraded|stale"}`)}),
	}, {
		lines("Latency by step, p50", seconds, "From when the step was due, so a stall counts in full.",
			query{"{{step}}", quantile(.5, "step", "load_request_duration_seconds_bucket")}),
		lines("Latency by step, p99", seconds, "From when the step was due. Payment and code are waits, not requests.",
			query{"{{step}}", quantile(.99, "step", "load_request_duration_seconds_bucket")}),
	}, {
		lines("Journeys in flight", count, "This grows when the shop slows down.", query{"{{service}}", "sum by (service) (load_journeys_in_flight)"}),
		lines("Generator's lag", seconds, "If this grows, the generator is the limit and not the shop.",
			query{"{{service}}", "max by (service) (load_lag_seconds)"}),
		lines("Dropped journeys", perSecond, "Journeys that the generator had no room to start.",
			query{"{{service}}", rate("service", "load_dropped_total")}),
	}},
}
