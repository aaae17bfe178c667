package shipping

import (
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/pkg/bulkhead"
	"github.com/watertight-shop/watertight/pkg/guard"
	"github.com/watertight-shop/watertight/pkg/ratelimit"
)

// What I admit: whatever my carriers' pace and bulkheads have room for.

// trackingTime bounds a whole tracking call, well inside the gateway's deadline. It fits the pace (0.05 s),
// a hung carrier (0.5 s) and a hung aggregator (0.35 s), and leaves 0.5 s for the other aggregator and the database.
const trackingTime = 1400 * time.Millisecond

// What I call.

// carrierPace spaces calls evenly, as carriers' contracts ask. Bookings and tracking each get this much of
// each carrier, so that customers who refresh cannot hold up parcels. Three carriers take 1,500 parcels a second.
var carrierPace = ratelimit.Rule{
	Algorithm: ratelimit.LeakyBucket,
	Rate:      ratelimit.Rate{Count: 500, Per: time.Second},
	MaxWait:   50 * time.Millisecond, // a burst of 25 is smoothed; a longer one is refused
}

// carrierAPI has no retry: the order service repeats a booking, and tracking has somewhere better to go.
var carrierAPI = host.Dependency{
	Name: "carrier", Service: api.Partners, Members: api.Names(api.Carriers),
	Policy: guard.Policy{
		Deadline: 500 * time.Millisecond,    // 15 times a healthy call
		Bulkhead: bulkhead.Limits{Size: 64}, // 1,000 calls/s x 30 ms, doubled
		// While it is open tracking costs money, so it probes again soon.
		Breaker: guard.Breaker{Failures: 5, Of: 10, OpenFor: 2 * time.Second, Probes: 2},
	},
}

// aggregatorAPI has no retry, since each attempt is paid for.
var aggregatorAPI = host.Dependency{
	Name: "aggregator", Service: api.Partners, Members: api.Names(api.Aggregators),
	Policy: guard.Policy{
		Deadline: 350 * time.Millisecond,     // 7 times a healthy call
		Bulkhead: bulkhead.Limits{Size: 150}, // every carrier's tracking, 1,500 calls/s x 50 ms, doubled
		// A failed probe is paid for too, so these rest longer than a carrier does.
		Breaker: guard.Breaker{Failures: 5, Of: 10, OpenFor: 5 * time.Second},
	},
}

var (
	// dbReads is one row by key for each tracking call. Its deadline is for the audit's pages of 5,000.
	dbReads = host.Dependency{Name: "db-reads", Policy: guard.Policy{
		Deadline: 2 * time.Second,
		Bulkhead: bulkhead.Limits{Size: 16, Queue: 256, Wait: 250 * time.Millisecond},
	}}
	// dbWrites has as many permits as share one commit.
	dbWrites = host.Dependency{Name: "db-writes", Policy: guard.Policy{
		Deadline: time.Second,
		Bulkhead: bulkhead.Limits{Size: 128, Queue: 256, Wait: 250 * time.Millisecond},
		Breaker:  guard.Breaker{Failures: 10, Of: 20, OpenFor: time.Second},
	}}
)

// What I serve when that fails: the cheapest healthy aggregator's events, and failing that the last known ones, marked.
// A booking has no fallback, because a carrier that did not answer may have the parcel.

const backupsProtection = "backups"

const (
	// hourlyFeeCents is what all replicas together may pay the aggregators in a clock hour:
	// 100,000 answers from the cheap one, or 20,000 from the dear one.
	hourlyFeeCents = 100_000
	// keepFeeHours is a month of bills.
	keepFeeHours = 31 * 24
	// maxEvents is far more than a journey has. It bounds what a confused partner can make me store.
	maxEvents = 200
)
