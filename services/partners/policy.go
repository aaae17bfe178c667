package partners

import (
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/pkg/guard"
	"github.com/watertight-shop/watertight/pkg/ratelimit"
)

// What I admit: everything but SMS over the quota. A drill should measure the shop's protections, not its partners'.

// smsQuota is a fixed window because that is how providers count: by the second on their own clock.
var smsQuota = ratelimit.Rule{
	Algorithm: ratelimit.FixedWindow,
	Rate:      ratelimit.Rate{Count: api.SMSQuota, Per: time.Second},
}

// What I call: my database, with no bulkhead and no breaker. The callers' bulkheads bound the work,
// and the deadline is the longest for which any of them waits.
var (
	dbReads  = host.Dependency{Name: "db-reads", Policy: guard.Policy{Deadline: 30 * time.Second}}
	dbWrites = host.Dependency{Name: "db-writes", Policy: guard.Policy{Deadline: 30 * time.Second}}
)

// How the partners behave. Channels are described by termsOf.
const (
	// processingTime is long enough that a caller has to come back, and short enough to watch.
	processingTime = 500 * time.Millisecond

	// Round trips to another company's servers on the same continent. An aggregator has a carrier to ask in turn.
	channelLatency    = 20 * time.Millisecond
	carrierLatency    = 30 * time.Millisecond
	aggregatorLatency = 50 * time.Millisecond
	smsLatency        = 10 * time.Millisecond
)

// What I keep. Charges, the ledger and parcels stay for good, as the orders that they are audited against do.
const (
	// landEvery is how late the ledger may show a charge that nobody asked about again.
	landEvery = time.Second
	landBatch = 200

	// keepMessages is also how long a repeated key is recognised. With the quota it bounds the table at 1.8M rows.
	keepMessages = time.Hour
	// pruneBatch is small enough not to hold up the writes that share its commit.
	pruneBatch = 500
	pruneEvery = 10 * time.Second
	// inboxSize is a phone's screenful of history.
	inboxSize = 100
)
