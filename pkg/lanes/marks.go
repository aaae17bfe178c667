package lanes

import (
	"maps"
	"slices"
	"time"
)

// maxRecords bounds the keys that are marked slow or timed out lately. Past it
// a key stays unmarked, and each of its calls finds the slow lane by timing out.
const maxRecords = 4096

// A record is the evidence on a key that has been slow. Other keys have none.
type record struct {
	slow      bool
	timeouts  []time.Time     // while fast: the latest Demote.Timeouts
	latencies []time.Duration // while slow: the latest Promote.Calls
}

// LaneOf returns the lane in which key's next call starts.
func (l *Lanes) LaneOf(key string) Lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.laneOf(key)
}

func (l *Lanes) laneOf(key string) Lane {
	if l.config.OnePool {
		return Fast
	}
	if pin, ok := l.pins[key]; ok {
		return pin
	}
	if r := l.records[key]; r != nil && r.slow {
		return Slow
	}
	return Fast
}

// Pin replaces the set of keys whose calls start in a given lane whatever their
// mark. A call of a key pinned fast still moves to the slow lane if it times out.
func (l *Lanes) Pin(pins map[string]Lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pins = maps.Clone(pins)
}

// Marks returns the keys that were found to be slow, sorted, for saving. Pins
// play no part in it.
func (l *Lanes) Marks() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var keys []string
	for key, r := range l.records {
		if r.slow {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Changed receives when [Lanes.Marks] has changed. Changes that come close
// together are reported once. It is meant for a single receiver.
func (l *Lanes) Changed() <-chan struct{} { return l.changed }

// Mark takes over a finding made elsewhere: by another replica, or by this
// process before it restarted. The key's own calls can move it again.
func (l *Lanes) Mark(key string, lane Lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch r := l.records[key]; {
	case r != nil && r.slow:
		if lane == Fast {
			delete(l.records, key)
			l.marked(key, &l.slow)
		}
	case lane == Slow:
		if r = l.track(key); r != nil {
			r.slow = true
			l.marked(key, &l.fast)
		}
	}
}

// observe takes in a call that succeeded or timed out.
func (l *Lanes) observe(t *ticket, took time.Duration, timedOut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if timedOut {
		t.lane.timeouts++
	}
	// A fast-lane timeout only shows that the call would have taken longer.
	if timedOut && !t.last {
		l.considerDemoting(t.key)
	} else {
		l.considerPromoting(t.key, took)
	}
}

func (l *Lanes) considerDemoting(key string) {
	r, rule := l.track(key), l.config.Demote
	if r == nil || r.slow {
		return
	}
	r.timeouts = latest(append(r.timeouts, time.Now()), rule.Timeouts)
	if len(r.timeouts) == rule.Timeouts && time.Since(r.timeouts[0]) <= rule.Window {
		r.slow = true
		l.marked(key, &l.fast)
	}
}

func (l *Lanes) considerPromoting(key string, took time.Duration) {
	r, rule := l.records[key], l.config.Promote
	if r == nil || !r.slow {
		return
	}
	r.latencies = latest(append(r.latencies, took), rule.Calls)
	var sum time.Duration
	for _, d := range r.latencies {
		sum += d
	}
	if len(r.latencies) == rule.Calls && sum/time.Duration(rule.Calls) < rule.Mean {
		delete(l.records, key)
		l.marked(key, &l.slow)
	}
}

// marked announces a new mark, and sends the key's waiting calls after it.
func (l *Lanes) marked(key string, from *lane) {
	if _, pinned := l.pins[key]; !pinned {
		from.dismissKey(key)
	}
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

// track returns key's record, or nil if there is no room for another.
func (l *Lanes) track(key string) *record {
	if r := l.records[key]; r != nil {
		return r
	}
	if len(l.records) >= maxRecords {
		maps.DeleteFunc(l.records, func(_ string, r *record) bool {
			return !r.slow && time.Since(r.timeouts[len(r.timeouts)-1]) > l.config.Demote.Window
		})
	}
	if len(l.records) >= maxRecords {
		return nil
	}
	l.records[key] = &record{}
	return l.records[key]
}

func latest[T any](values []T, n int) []T { return values[max(0, len(values)-n):] }
