package ads

import (
	"time"

	"github.com/watertight-shop/watertight/pkg/bulkhead"
)

// What I admit.

// auctionLimits is the textbook semaphore. An auction takes microseconds, so ten at once is far more than
// the cores can run, and a full queue means that the process is stuck.
var auctionLimits = bulkhead.Limits{
	Size:  10,
	Queue: 100,                    // Go has no thread pool to bound the waiters, so this does.
	Wait:  100 * time.Millisecond, // The gateway gives up soon after.
}

// What I call: nothing.

// What callers serve when I fail: the gateway's house ads. See services/gateway/policy.go.
