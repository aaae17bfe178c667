package ratelimit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// syncEvery is how long a replica spends before it hears what the others have spent.
	syncEvery = 50 * time.Millisecond
	// syncTimeout is long, because no request waits for it.
	syncTimeout = 500 * time.Millisecond
	retryEvery  = time.Second
	// maxUnsent bounds a limiter's part in one exchange. Further keys get the replica's own share.
	maxUnsent = 2000
)

// A Cluster makes limiters of the same name, in several processes, share their allowances.
//
// No request waits for Redis. A replica decides from its own copy of a bucket, and twenty times a second
// tells Redis what it spent and adopts the total. Replicas that spent the same tokens leave the
// bucket in debt, so the rate holds over time, while each replica may get one burst of its own.
// When Redis does not answer, each replica keeps to an equal share.
type Cluster struct {
	client   *redis.Client
	replicas func() int
	wake     chan struct{}
	size     atomic.Int64 // the latest answer of replicas
	alone    atomic.Bool

	mu    sync.Mutex
	dirty []*Limiter // those with something unsent
}

// NewCluster returns a Cluster for [Rule.Cluster]; start its Run. Replicas says how many processes take part.
//
// Make the client with MaxRetries -1, or a lost reply would be charged twice, and with
// ContextTimeoutEnabled. With a nil client, each replica always keeps to its share.
func NewCluster(client *redis.Client, replicas func() int) *Cluster {
	c := &Cluster{client: client, replicas: replicas, wake: make(chan struct{}, 1)}
	c.size.Store(int64(max(1, replicas())))
	c.alone.Store(client == nil)
	return c
}

// Alone reports whether this replica is keeping to its own share, for want of Redis.
func (c *Cluster) Alone() bool { return c.alone.Load() }

// Run exchanges spending with Redis until ctx ends, and then returns nil. It does nothing while there is no traffic.
func (c *Cluster) Run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.wake:
		}
		c.size.Store(int64(max(1, c.replicas())))
		pause := syncEvery
		if c.alone.Store(!c.exchange(ctx)); c.Alone() {
			pause = retryEvery
		}
		_ = Decision{Wait: pause}.Hold(ctx) // the loop sees that ctx has ended
	}
}

// unsent is what a replica has spent on one key since its last exchange.
type unsent struct {
	spent float64
	since time.Duration
}

// price is what a cost comes to. A replica that must keep to its share pays for the other replicas too.
func (l *Limiter) price(key string, cost int) float64 {
	price := float64(max(cost, 0))
	if l.cluster == nil {
		return price
	}
	if _, known := l.unsent[key]; l.cluster.Alone() || !known && len(l.unsent) >= maxUnsent {
		return price * float64(l.cluster.size.Load())
	}
	return price
}

// note puts a key into the next exchange. A refused key goes too, so that its true total is learned.
func (l *Limiter) note(key string, spent float64, now time.Duration) {
	c := l.cluster
	if c == nil {
		return
	}
	if l.unsent == nil {
		l.unsent = map[string]unsent{}
		c.mu.Lock()
		c.dirty = append(c.dirty, l)
		c.mu.Unlock()
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
	u, known := l.unsent[key]
	if !known && len(l.unsent) >= maxUnsent {
		return
	}
	if !known {
		u.since = now
	}
	if !c.Alone() { // a share is paid for locally
		u.spent += spent
	}
	l.unsent[key] = u
}

// settleScript drains each bucket by Redis's own clock, adds what the replica spent, and returns the totals.
// The spending was spread over age, so it has been draining for that long too.
const settleScript = `
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
local totals = {}
for i, key in ipairs(KEYS) do
  local spent, age, rate, most = tonumber(ARGV[4*i-3]), tonumber(ARGV[4*i-2]), tonumber(ARGV[4*i-1]), tonumber(ARGV[4*i])
  local old = redis.call('HMGET', key, 'total', 'stamp', 'rate')
  local total, stamp = tonumber(old[1]) or 0, tonumber(old[2]) or 0
  if old[3] ~= ARGV[4*i-1] then total = math.min(total, most) end
  local elapsed = math.max(0, now - stamp)
  age = math.min(age, elapsed)
  total = math.max(0, total - rate * (elapsed - age))
  total = math.max(0, total + spent - rate * age)
  redis.call('HSET', key, 'total', total, 'stamp', math.max(now, stamp), 'rate', ARGV[4*i-1])
  redis.call('PEXPIRE', key, math.min(math.ceil(total / rate / 1000) + 1000, 1e12))
  totals[i] = tostring(total)
end
return totals`

// exchange makes one round trip for every limiter that has had traffic. What fails to arrive is not sent again.
func (c *Cluster) exchange(ctx context.Context) (ok bool) {
	c.mu.Lock()
	limiters := c.dirty
	c.dirty = nil
	c.mu.Unlock()
	if len(limiters) == 0 {
		return !c.Alone() // nothing to send, and so nothing learned about Redis
	}

	reports := make([]report, len(limiters))
	for i, l := range limiters {
		reports[i] = l.report()
	}
	if c.client == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	pipe := c.client.Pipeline()
	replies := make([]*redis.Cmd, len(reports))
	for i, r := range reports {
		replies[i] = pipe.Eval(ctx, settleScript, r.redisKeys(), r.args...)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return false
	}
	for i, r := range reports {
		totals, err := replies[i].Float64Slice()
		if err != nil || len(totals) != len(r.keys) {
			return false
		}
		r.limiter.adopt(r.keys, totals)
	}
	return true
}

// report is one limiter's part in an exchange, with times in microseconds.
type report struct {
	limiter *Limiter
	keys    []string
	args    []any
}

func (l *Limiter) report() report {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, now := report{limiter: l}, time.Since(l.start)
	for key, u := range l.unsent {
		a := l.allowanceOf(maphash.String(l.seed, key))
		r.keys = append(r.keys, key)
		r.args = append(r.args, u.spent, (now - u.since).Microseconds(), a.rate*float64(time.Microsecond), a.most())
	}
	l.unsent = nil
	return r
}

// redisKeys are digests, since a key may be long, or a secret.
func (r report) redisKeys() []string {
	names := make([]string, len(r.keys))
	for i, key := range r.keys {
		digest := sha256.Sum256([]byte(key))
		names[i] = "ratelimit:" + r.limiter.name + ":" + hex.EncodeToString(digest[:12])
	}
	return names
}

// adopt never lowers what a key has spent, so a Redis that has lost its data refills nobody.
func (l *Limiter) adopt(keys []string, totals []float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cluster == nil { // the rule changed meanwhile
		return
	}
	now := time.Since(l.start)
	for i, key := range keys {
		hash := maphash.String(l.seed, key)
		a, s, u := l.allowanceOf(hash), l.keys[hash], l.unsent[key]
		a.settle(&s, now)
		s.spent = max(s.spent, totals[i]+u.spent)
		l.store(hash, s, now)
	}
}
