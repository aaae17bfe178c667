package ratelimit

import (
	"slices"
	"time"
)

// grains bounds the log of a sliding window. Requests in one grain of the period share an entry, and leave
// the window with the last of them. The limit is thus never exceeded, and at most 1/64 of it goes unused.
const grains = 64

// history holds all of a key's grains but the newest, which is the state's own stamp and the rest of
// what it has spent. A key that is seen once therefore needs no history.
type history struct {
	runs  []run // oldest first
	spent float64
}

type run struct {
	last  time.Duration
	spent float64
}

// forget drops what was spent at or before edge.
func (s *state) forget(edge time.Duration) {
	h := s.past
	if s.stamp <= edge {
		s.spent = 0
		if h != nil {
			h.runs, h.spent = h.runs[:0], 0
		}
		return
	}
	for h != nil && len(h.runs) > 0 && h.runs[0].last <= edge {
		s.spent -= h.runs[0].spent
		h.spent -= h.runs[0].spent
		h.runs = slices.Delete(h.runs, 0, 1)
	}
}

// record makes now the newest grain.
func (s *state) record(now, grain time.Duration) {
	if newest := s.spent - s.past.total(); newest > 0 && now/grain != s.stamp/grain {
		if s.past == nil {
			s.past = &history{}
		}
		s.past.runs = append(s.past.runs, run{last: s.stamp, spent: newest})
		s.past.spent += newest
	}
	s.stamp = now
}

// spentBy returns the time by which the oldest amount had been spent.
func (s *state) spentBy(amount float64) time.Duration {
	if s.past != nil {
		for _, r := range s.past.runs {
			if amount -= r.spent; amount <= slack {
				return r.last
			}
		}
	}
	return s.stamp
}

func (h *history) total() float64 {
	if h == nil {
		return 0
	}
	return h.spent
}
