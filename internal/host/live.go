package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2/maybe"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/bus"
	"github.com/watertight-shop/watertight/internal/rules"
)

// The keys of the rules bucket. RulesKey holds the rules file, and CanaryKey an [api.Canary].
const (
	RulesKey  = "current"
	CanaryKey = "canary"
)

// The protections that every service has. Balancing is there once for each dependency.
const (
	shedding   = "shedding"
	deadlines  = "deadlines"
	eventQueue = "event-queue"
	balancing  = "balancing"
)

// firstLoad is how long a starting service waits for the rules and faults before it goes by what it has.
const firstLoad = time.Second

// Version is a parsed rules file.
type Version struct {
	// Version is zero for the default rules.
	Version uint64
	Rules   *rules.Rules
	// Share is the part of the traffic that a canary gets.
	Share float64
}

// live is what an operator changes while the shop runs.
type live struct {
	current, canary atomic.Pointer[Version]
	loading         sync.WaitGroup

	mu        sync.Mutex // held while listeners run
	listeners []func()
	expiry    *time.Timer
}

// Rules returns the rules in force. The caller must not change them.
func (e *Env) Rules() *rules.Rules { return e.live.current.Load().Rules }

// RulesVersion returns the version of [Env.Rules].
func (e *Env) RulesVersion() uint64 { return e.live.current.Load().Version }

// Canary returns the rules that are on trial, or nil.
func (e *Env) Canary() *Version { return e.live.canary.Load() }

// OnChange calls apply now, and whenever the rules, the canary or the faults change. The calls never overlap.
func (e *Env) OnChange(apply func()) {
	e.live.listeners = append(e.live.listeners, apply)
	apply()
}

// Protection is a protection that a drill can switch off.
type Protection struct {
	env    *Env
	target string
}

// Protection returns one of the service's protections by its short name, such as "spool".
func (e *Env) Protection(name string) Protection {
	return Protection{e, string(e.service.Name) + "." + name}
}

// On is cheap enough to ask for every request.
func (p Protection) On() bool { return !p.env.Faults.Active(p.target) }

// changed tells the listeners, now and again when the next fault expires.
func (e *Env) changed() {
	e.live.mu.Lock()
	defer e.live.mu.Unlock()
	next := time.Hour
	for _, f := range e.Faults.All() {
		next = min(next, time.Until(f.Until))
	}
	e.live.expiry.Reset(next)
	for _, apply := range e.live.listeners {
		apply()
	}
}

// follow starts from the last good rules, and keeps the rules and faults current from then on.
func (e *Env) follow() error {
	if err := e.loadRules(); err != nil {
		return err
	}
	e.live.expiry = time.NewTimer(time.Hour)
	e.Go(func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-e.live.expiry.C:
				e.changed()
			}
		}
	})
	e.watch(bus.Rules, e.setRules)
	if e.Config.Faults {
		e.watch(bus.Faults, e.setFaults)
	}
	return nil
}

func (e *Env) watch(bucket string, set func(map[string]bus.Entry)) {
	ready := e.Starting()
	e.live.loading.Add(1)
	loaded := sync.OnceFunc(func() {
		e.live.loading.Done()
		ready()
	})
	time.AfterFunc(firstLoad*time.Duration(e.Config.Slack), loaded)
	e.jobs = append(e.jobs, func(ctx context.Context) error {
		defer loaded()
		return e.Bus.Watch(ctx, bucket, func(entries map[string]bus.Entry) {
			set(entries)
			e.changed()
			loaded()
		})
	})
}

// savedRules is the copy on disk, for a start while the bus is down.
type savedRules struct {
	Version uint64 `json:"version"`
	Text    string `json:"text"`
}

func (e *Env) savedRulesPath() string {
	return filepath.Join(e.Config.Data, string(e.service.Name)+"-rules.json")
}

func (e *Env) loadRules() error {
	saved := savedRules{Text: string(rules.Default)}
	file, err := os.ReadFile(e.savedRulesPath())
	if err == nil {
		err = json.Unmarshal(file, &saved)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = e.useRules(saved)
	}
	if err != nil {
		return fmt.Errorf("read the last good rules in %s: %w", e.savedRulesPath(), err)
	}
	return nil
}

// useRules leaves the dependencies' names unchecked: during an upgrade, monitoring may know more of them than this process.
func (e *Env) useRules(saved savedRules) error {
	parsed, err := rules.Parse([]byte(saved.Text), nil)
	if err == nil {
		e.live.current.Store(&Version{Version: saved.Version, Rules: parsed})
	}
	return err
}

func (e *Env) setRules(entries map[string]bus.Entry) {
	latest := savedRules{Text: string(rules.Default)}
	if entry, ok := entries[RulesKey]; ok {
		latest = savedRules{Version: entry.Revision, Text: string(entry.Value)}
	}
	if latest.Version != e.RulesVersion() {
		err := e.useRules(latest)
		if err == nil {
			file, _ := json.Marshal(latest)
			err = maybe.WriteFile(e.savedRulesPath(), file, 0o600)
		}
		if err != nil {
			e.Log.Error("new rules could not be read or saved", "version", latest.Version, "error", err)
		}
	}
	e.live.canary.Store(e.parseCanary(entries[CanaryKey]))
}

func (e *Env) parseCanary(entry bus.Entry) *Version {
	if entry.Value == nil {
		return nil
	}
	var canary api.Canary
	var parsed *rules.Rules
	err := json.Unmarshal(entry.Value, &canary)
	if err == nil {
		parsed, err = rules.Parse([]byte(canary.Rules), nil)
	}
	if err != nil {
		e.Log.Error("ignoring a canary", "version", entry.Revision, "error", err)
		return nil
	}
	return &Version{Version: entry.Revision, Rules: parsed, Share: canary.Share}
}

func (e *Env) setFaults(entries map[string]bus.Entry) {
	name := string(e.service.Name)
	var faults []api.Fault
	for key, entry := range entries {
		var f api.Fault
		if err := json.Unmarshal(entry.Value, &f); err != nil || time.Now().After(f.Until) {
			continue
		}
		if key == name+"."+e.Config.Replica {
			f.Target = name
		}
		if f.Kind != api.FaultKill {
			faults = append(faults, f)
		} else if f.Target == name && e.started.Before(f.Since) {
			os.Exit(137) // As abrupt as SIGKILL, which a container's first process cannot send itself.
		}
	}
	e.Faults.Replace(faults)
}
