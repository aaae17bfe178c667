package monitoring

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/bus"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/internal/rules"
	"github.com/watertight-shop/watertight/internal/yamlfile"
)

// rulebook keeps the rules on the bus, where every service watches them. A file's revision there is its version.
type rulebook struct {
	env                  *host.Env
	poller               *poller
	timeline             *timeline
	canaries             host.Protection
	promoted, rolledBack *host.Counter
}

var defaultRules = api.RulesFile{Text: string(rules.Default)}

func newRulebook(env *host.Env, p *poller, t *timeline) *rulebook {
	b := &rulebook{
		env: env, poller: p, timeline: t,
		canaries:   env.Protection(canaryProtection),
		promoted:   env.Counter("canaries_promoted", "Canaries that held up and went to everybody."),
		rolledBack: env.Counter("canaries_rolled_back", "Canaries that were withdrawn unaided."),
	}
	env.Gauge("canary_share", "The share of traffic that rules on trial get; 0 without a canary.", func() float64 {
		if canary := env.Canary(); canary != nil {
			return canary.Share
		}
		return 0
	})
	noted := env.RulesVersion()
	env.OnChange(func() {
		if version := env.RulesVersion(); version != noted {
			noted = version
			t.note("rules version %d is in force", version)
		}
	})
	env.Loop(pollEvery, b.judge)
	return b
}

// Current returns the rules in force.
func (b *rulebook) Current(ctx context.Context) (file api.RulesFile, err error) {
	err = withBucket(ctx, b.env, bus.Rules, func(ctx context.Context, kv jetstream.KeyValue) (err error) {
		file, err = current(ctx, kv)
		return err
	})
	return file, err
}

func current(ctx context.Context, kv jetstream.KeyValue) (api.RulesFile, error) {
	entry, err := kv.Get(ctx, host.RulesKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return defaultRules, nil
	}
	if err != nil {
		return api.RulesFile{}, err
	}
	return fileOf(entry), nil
}

func fileOf(entry jetstream.KeyValueEntry) api.RulesFile {
	return api.RulesFile{Version: entry.Revision(), Applied: entry.Created(), Text: string(entry.Value())}
}

// History returns the versions that the bus keeps, newest first, and the defaults last.
func (b *rulebook) History(ctx context.Context) ([]api.RulesFile, error) {
	var files []api.RulesFile
	err := withBucket(ctx, b.env, bus.Rules, func(ctx context.Context, kv jetstream.KeyValue) error {
		entries, err := kv.History(ctx, host.RulesKey)
		for _, entry := range slices.Backward(entries) {
			files = append(files, fileOf(entry))
		}
		if err == nil || errors.Is(err, jetstream.ErrKeyNotFound) {
			return ctx.Err() // A history that was cut short comes without an error.
		}
		return err
	})
	return append(files, defaultRules), err
}

// Apply puts a file in force, or on trial with a share of the traffic if share is not zero.
// If base is not nil, that version must still be the current one: an edit must not undo a change that it never saw.
func (b *rulebook) Apply(ctx context.Context, text []byte, share float64, base *uint64) (api.RulesApplied, error) {
	var applied api.RulesApplied
	text, err := b.check(text, share)
	if err != nil {
		return applied, err
	}
	err = withBucket(ctx, b.env, bus.Rules, func(ctx context.Context, kv jetstream.KeyValue) (err error) {
		if share > 0 && b.canaries.On() {
			applied.Canary = share
			applied.Version, err = b.startTrial(ctx, kv, text, share, base)
			return err
		}
		if base == nil {
			applied.Version, err = kv.Put(ctx, host.RulesKey, text)
		} else if applied.Version, err = kv.Update(ctx, host.RulesKey, text, *base); overtaken(err) {
			return errChanged
		}
		if err == nil {
			b.supersedeTrial(ctx, kv, applied.Version)
		}
		return err
	})
	return applied, err
}

var errChanged = api.Errorf(api.Conflict, "somebody else has changed the rules since this edit began")

// check returns the file as plain UTF-8 if every service could apply it.
func (b *rulebook) check(text []byte, share float64) ([]byte, error) {
	if !(share >= 0 && share <= maxCanaryShare) { // NaN too
		return nil, api.Errorf(api.Invalid, "canary must be a share of the traffic, above 0 and at most %v", maxCanaryShare)
	}
	text, err := yamlfile.Plain(text)
	if err == nil {
		_, err = rules.Parse(text, b.env.Shop.Policies())
	}
	switch {
	case errors.Is(err, yamlfile.ErrTooLarge):
		return nil, api.Errorf(api.TooLarge, "%v", err)
	case err != nil:
		return nil, api.Errorf(api.Invalid, "%v", err)
	}
	return text, nil
}

// Rollback applies an earlier version again, as a new one. Without a version it undoes the last change:
// it withdraws the canary if there is one, and else goes back one version.
func (b *rulebook) Rollback(ctx context.Context, to api.Rollback) (api.RulesApplied, error) {
	history, err := b.History(ctx)
	if err != nil {
		return api.RulesApplied{}, err
	}
	i := 1
	if to.Version != nil {
		if i = slices.IndexFunc(history, func(f api.RulesFile) bool { return f.Version == *to.Version }); i < 0 {
			return api.RulesApplied{}, api.Errorf(api.NotFound, "version %d is not in the history", *to.Version)
		}
	} else if err := b.Withdraw(ctx); !errors.Is(err, errNoCanary) {
		return api.RulesApplied{Version: history[0].Version}, err
	}
	if i == len(history) {
		return api.RulesApplied{}, api.Errorf(api.Conflict, "there is no earlier version: the default rules have never been changed")
	}
	return b.Apply(ctx, []byte(history[i].Text), 0, &history[0].Version)
}

// Traffic adds up what the gateways are doing. The level is the highest of theirs.
func (b *rulebook) Traffic(ctx context.Context) (api.Traffic, error) {
	gateways, err := b.poller.traffic(ctx)
	sum, place := api.Traffic{Rules: []api.RuleCount{}}, map[string]int{}
	for _, gateway := range gateways {
		sum.Level = max(sum.Level, gateway.Level)
		for _, rule := range gateway.Rules {
			i, ok := place[rule.Name]
			if !ok {
				i, place[rule.Name] = len(sum.Rules), len(sum.Rules)
				sum.Rules = append(sum.Rules, api.RuleCount{Name: rule.Name})
			}
			sum.Rules[i].Matched += rule.Matched
			sum.Rules[i].Refused += rule.Refused
		}
	}
	return sum, err
}
