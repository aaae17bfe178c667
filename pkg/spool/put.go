package spool

import (
	"context"
	"fmt"

	bolt "go.etcd.io/bbolt"
)

// maxGroup bounds how long the first entry of a group waits for the last.
const maxGroup = 512

type put struct {
	entry Entry
	held  []byte
	err   error
	done  chan struct{}
}

// Put stores value under key, and returns once it is on disk. If the key is already waiting, the first value
// stays. Either way Put returns the value that is held. If ctx ends first, the entry may be stored all the same.
func (s *Spool) Put(ctx context.Context, key string, value []byte) (held []byte, err error) {
	if key == "" || len(key) > bolt.MaxKeySize {
		return nil, fmt.Errorf("a spool's key must be 1 to %d bytes long", bolt.MaxKeySize)
	}
	// The writer sees only its own file, so the adopted ones are searched here.
	if found, _, err := s.Find(key, 1); err != nil {
		return nil, err
	} else if len(found) > 0 && found[0].Key == key {
		return found[0].Value, nil
	}
	// The copy is the writer's, which may outlast this call.
	p := &put{entry: Entry{Key: key, Value: append([]byte{}, value...)}, done: make(chan struct{})}
	select {
	case s.puts <- p:
	case <-s.closing:
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case <-p.done:
		return p.held, p.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// write is the group commit: the entries that arrive during one sync share the next. bbolt's own Batch
// groups by a timer, which delays a lone entry and falls behind when a sync takes longer than the timer.
func (s *Spool) write() {
	for {
		select {
		case first := <-s.puts:
			s.commit(s.gather(first))
		case <-s.closing:
			return
		}
	}
}

func (s *Spool) gather(first *put) []*put {
	group := []*put{first}
	for len(group) < maxGroup {
		select {
		case p := <-s.puts:
			group = append(group, p)
		default:
			return group
		}
	}
	return group
}

func (s *Spool) commit(group []*put) {
	entries, bytes := s.size()
	var stored uint64
	err := s.own.update(func(q *queue) error {
		for _, p := range group {
			if p.held = q.get(p.entry.Key); p.held != nil {
				continue
			}
			if entries+q.entries >= s.config.MaxEntries || bytes+q.bytes+p.entry.size() > s.config.MaxBytes {
				p.err = ErrFull
				continue
			}
			if err := q.push(p.entry); err != nil {
				return err
			}
			p.held = p.entry.Value
			stored++
		}
		return nil
	})
	if err == nil {
		s.stored.Add(stored)
	}
	for _, p := range group {
		if err != nil {
			p.held, p.err = nil, fmt.Errorf("write to the spool: %w", err)
		}
		if p.err != nil {
			s.refused.Add(1)
		}
		close(p.done)
	}
}
