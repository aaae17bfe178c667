package notification

import (
	"context"
	"fmt"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
)

// A message is an SMS that waits in a queue. Its id on the bus is the key by which the provider knows a copy.
type message struct {
	Phone   string    `json:"phone"`
	Text    string    `json:"text"`
	Expires time.Time `json:"expires,omitzero"`
}

func (m message) expired() bool { return !m.Expires.IsZero() && time.Now().After(m.Expires) }

// A queue is split into partitions by phone. Each has one message under way in the whole shop,
// so a phone's messages keep their order however many replicas there are.
type queue struct {
	name, stream string
	partitions   int
	perSecond    int // its part of the provider's quota, for all replicas together
}

func (q queue) topic(partition int) api.Topic[message] {
	return api.Topic[message]{Stream: q.stream, Subject: fmt.Sprintf("%s.%s.%d", q.stream, q.name, partition)}
}

func (q queue) topicFor(phone string) api.Topic[message] {
	return q.topic(int(crc32.ChecksumIEEE([]byte(phone)) % uint32(q.partitions)))
}

// route returns where an urgent message goes: to q, or while that protection is off, in with the campaigns.
func (s *service) route(q queue, phone string) api.Topic[message] {
	if !s.express.On() {
		q = bulk
	}
	return q.topicFor(phone)
}

// watchDepth exports how many messages a stream holds. While the bus is away, the last figure stands.
func (s *service) watchDepth(figure, help, stream string) {
	var depth atomic.Uint64
	s.env.Gauge(figure, help, func() float64 { return float64(depth.Load()) })
	s.env.Loop(surveyEvery, func(ctx context.Context) (more bool) {
		if n, err := s.env.Bus.Depth(ctx, stream); err == nil {
			depth.Store(n)
		}
		return false
	})
}
