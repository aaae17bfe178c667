package payment

import (
	"context"
	"slices"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/pkg/lanes"
)

// marks keeps the lanes' slow marks in step with the database, where they outlive a restart and reach the other replicas.
type marks struct {
	env    *host.Env
	lanes  *lanes.Lanes
	store  store
	agreed []string // the slow channels when this replica and the database were last in step
}

func shareMarks(env *host.Env, l *lanes.Lanes, s store) {
	m := &marks{env: env, lanes: l, store: s}
	env.Go(func(ctx context.Context) error {
		for {
			_ = m.exchange(ctx) // The marks hold in memory meanwhile, and the next exchange carries the same changes.
			select {
			case <-l.Changed():
			case <-time.After(shareEvery):
			case <-ctx.Done():
				return nil
			}
		}
	})
}

// exchange sends this replica's changes and takes over the others'. Only changes travel, so a replica that
// has seen no traffic on a channel never overrules one that has.
func (m *marks) exchange(ctx context.Context) error {
	mine := m.lanes.Marks()
	if demoted, promoted := without(mine, m.agreed), without(m.agreed, mine); len(demoted)+len(promoted) > 0 {
		if err := m.store.saveMarks(ctx, demoted, promoted); err != nil {
			return err
		}
		m.agreed = mine
		m.report(ctx, demoted, lanes.Slow)
		m.report(ctx, promoted, lanes.Fast)
	}
	stored, err := m.store.marks(ctx)
	if err != nil {
		return err
	}
	for _, channel := range without(stored, mine) {
		m.lanes.Mark(channel, lanes.Slow)
	}
	for _, channel := range without(mine, stored) {
		m.lanes.Mark(channel, lanes.Fast)
	}
	m.agreed = stored
	return nil
}

func (m *marks) report(ctx context.Context, channels []string, to lanes.Lane) {
	for _, channel := range channels {
		m.env.Report(ctx, api.EventChange, "payment channel %s is marked %s", channel, to)
	}
}

func without(all, these []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(these, s) })
}
