package loadtest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/api/operator"
	"github.com/watertight-shop/watertight/internal/pause"
	"github.com/watertight-shop/watertight/loadtest/measure"
)

// A watcher samples the shop's own figures that a scenario reads. If it reads none, the watcher does nothing.
type watcher struct {
	operator *operator.Client
	wanted   []string
	// By replica: when it last started, and how often that has changed.
	started  map[string]time.Time
	restarts map[string]float64

	mu    sync.Mutex
	taken []measure.Sample
}

func newWatcher(o *operator.Client) *watcher {
	return &watcher{operator: o, started: map[string]time.Time{}, restarts: map[string]float64{}}
}

// begin takes the first sample, and refuses a figure that the shop does not have.
func (w *watcher) begin(ctx context.Context, s *Scenario) error {
	w.wanted = slices.DeleteFunc(s.figures(), func(name string) bool { return s.Audit && s.isAuditFigure(name) })
	if len(w.wanted) == 0 {
		return nil
	}
	status, err := w.operator.Status(ctx)
	if err != nil {
		return fmt.Errorf("read the shop's figures: %w", err)
	}
	all := w.figures(status)
	for _, name := range w.wanted {
		if _, ok := all[name]; !ok {
			return fmt.Errorf("the shop has no figure %q%s", name, suggest(name, slices.Collect(maps.Keys(all))))
		}
	}
	w.keep(0, all)
	return nil
}

func (w *watcher) watch(ctx context.Context, began time.Time, every time.Duration) {
	for len(w.wanted) > 0 && pause.For(ctx, every-time.Since(began)%every) {
		w.sample(ctx, began)
	}
}

// sample leaves a gap if the console does not answer, as in a drill it may not.
func (w *watcher) sample(ctx context.Context, began time.Time) {
	if len(w.wanted) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	at := time.Since(began) // not when the reply comes, which a hung service holds up
	if status, err := w.operator.Status(ctx); err == nil && !slices.ContainsFunc(status.Replicas, neverSeen) {
		w.keep(at, w.figures(status))
	}
}

func (w *watcher) keep(at time.Duration, figures map[string]float64) {
	maps.DeleteFunc(figures, func(name string, _ float64) bool { return !slices.Contains(w.wanted, name) })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.taken = append(w.taken, measure.Sample{At: at, Figures: maps.Collect(maps.All(figures))})
}

func (w *watcher) samples() []measure.Sample {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.taken)
}

// neverSeen is true of a replica that is down after the console has restarted. Its counts are missing, not zero.
func neverSeen(r api.ReplicaStatus) bool { return r.Seen.IsZero() }

// numbered names the replicas search.1, search.2 and so on in order of their own names,
// which in a container are not known when a scenario is written.
func numbered(shop api.ShopStatus) map[string]api.ReplicaStatus {
	replicas := slices.DeleteFunc(shop.Replicas, neverSeen)
	slices.SortFunc(replicas, func(a, b api.ReplicaStatus) int {
		return cmp.Or(cmp.Compare(len(a.Status.Replica), len(b.Status.Replica)), cmp.Compare(a.Status.Replica, b.Status.Replica))
	})
	named, count := map[string]api.ReplicaStatus{}, map[api.Service]int{}
	for _, r := range replicas {
		count[r.Service]++
		named[fmt.Sprint(r.Service, ".", count[r.Service])] = r
	}
	return named
}

var breakerStates = map[string]float64{"closed": 0, "half-open": 1, "open": 2}

// figures flattens a status. Each figure of a replica counts for search.2:NAME, search:NAME and shop:NAME,
// and each of a dependency for gateway/search:NAME.
func (w *watcher) figures(shop api.ShopStatus) map[string]float64 {
	all := map[string]float64{}
	add := func(figures map[string]float64, owners ...string) {
		for name, value := range figures {
			for _, owner := range owners {
				all[owner+":"+name] += value
			}
		}
	}
	for replica, r := range numbered(shop) {
		s := r.Status
		if before, seen := w.started[replica]; seen && !s.Started.Equal(before) {
			w.restarts[replica]++
		}
		w.started[replica] = s.Started
		owners := []string{"shop", string(r.Service), replica}
		add(s.Figures, owners...)
		add(map[string]float64{
			"refused": float64(s.Requests.Refused), "failed": float64(s.Requests.Failed),
			"request_seconds": s.Requests.Seconds, "restarts": w.restarts[replica], "problems": float64(len(s.Problems)),
			"silent": map[bool]float64{true: 1}[r.Stale],
		}, owners...)
		for _, d := range s.Dependencies {
			add(map[string]float64{
				"breaker": breakerStates[d.Breaker], "busy": float64(d.Busy), "queued": float64(d.Queued), "size": float64(d.Size),
				"calls": float64(d.Calls), "attempts": float64(d.Attempts), "failed": float64(d.Failed),
				"refused": float64(d.Refused), "fell_back": float64(d.FellBack),
			}, strings.ToLower(d.Name))
		}
	}
	return all
}
