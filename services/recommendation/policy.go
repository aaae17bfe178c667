package recommendation

import (
	"runtime"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/pkg/bulkhead"
	"github.com/watertight-shop/watertight/pkg/guard"
)

// What I admit.

// poolProtection is the bound that scoringPool sets. Without it, every call computes at once.
const poolProtection = "pool"

// scoringPool takes half the cores at most, and leaves the rest to whatever shares the machine.
func scoringPool() bulkhead.PoolConfig {
	return bulkhead.PoolConfig{
		Workers: bulkhead.ForCores(float64(runtime.GOMAXPROCS(0)), 0.5, 0), // Scoring never waits.
		Queue:   128,                                                       // A burst of pages, and a few milliseconds of work.
	}
}

// Sales are saved in batches, since each commit syncs a disk that orders need too.
// These allow 2,560 sales a second in ten commits.
const (
	batchSize = 256
	batchWait = 100 * time.Millisecond
)

// refreshEvery is how soon a replica knows of the sales that another has saved.
const refreshEvery = time.Second

// What I call. All of it is background work, in loops that pause after a failure, so it needs no breakers.

var catalog = host.Dependency{Name: "catalog", Service: api.Catalog, Policy: guard.Policy{
	Deadline: 2 * time.Second,          // Changes wait while a page is read.
	Bulkhead: bulkhead.Limits{Size: 1}, // One page at a time.
	Connect:  time.Second,
}}

var dbReads = host.Dependency{Name: "db-reads", Policy: guard.Policy{
	Deadline: 2 * time.Second,          // A page of counts on a busy machine.
	Bulkhead: bulkhead.Limits{Size: 4}, // More than there are loops.
}}

var dbWrites = host.Dependency{Name: "db-writes", Policy: guard.Policy{
	Deadline: 5 * time.Second,          // A full batch of the largest orders, after another replica's.
	Bulkhead: bulkhead.Limits{Size: 4}, // Likewise.
}}

// What I serve when that fails: the catalogue and the counts as I last knew them, while sales wait on the bus.
// When I fail, the gateway serves bestsellers. See services/gateway/policy.go.
