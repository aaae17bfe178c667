package console

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/rules"
	"github.com/watertight-shop/watertight/pkg/guard"
)

func (c *Console) overview(w http.ResponseWriter, r *http.Request) {
	var services []api.Service
	for _, service := range c.config.Env.Shop {
		services = append(services, service.Name)
	}
	now := c.history.latest()
	findings := explain(now)
	render(c, w, http.StatusOK, "overview", struct {
		frame
		Charts      []chart
		Map         shopMap
		Headline    finding
		Findings    []finding
		CanBreak    bool
		Experiments []experiment
		Changes     []api.Event
	}{
		c.frame(r, "Overview", "/"), c.history.charts("/"), drawMap(now, services), headline(now, findings), findings,
		c.config.Env.Config.Faults, c.experiments(), c.newest(api.EventChange),
	})
}

func (c *Console) newest(kind api.EventKind) []api.Event {
	events := c.config.Timeline.Events(kind)
	slices.Reverse(events)
	return events
}

type callRow struct {
	call
	// Forced is auto, open or closed.
	Forced string
}

var forceNames = map[guard.Force]string{guard.Auto: "auto", guard.ForceOpen: "open", guard.ForceClosed: "closed"}

// calls lists every dependency. Of a large family it shows only the members that are in trouble or forced, unless asked.
func (c *Console) calls(w http.ResponseWriter, r *http.Request) {
	page := struct {
		frame
		Calls  []callRow
		Hidden int
	}{frame: c.frame(r, "Calls", "/calls")}
	all := r.URL.Query().Has("all")
	if all {
		page.Source += "&all"
	}
	for _, call := range c.history.latest().calls() {
		force := c.config.Env.Rules().Dependencies[call.Name].Apply(guard.Policy{}).Breaker.Force
		if !all && strings.HasPrefix(call.dependency(), "channel.") && force == guard.Auto && call.Tone().rank() < warn.rank() {
			page.Hidden++
			continue
		}
		page.Calls = append(page.Calls, callRow{call, forceNames[force]})
	}
	render(c, w, http.StatusOK, "calls", page)
}

func (c *Console) faults(w http.ResponseWriter, r *http.Request) {
	render(c, w, http.StatusOK, "faults", struct {
		frame
		api.FaultTargets
		Allowed bool
		Active  []api.Fault
		Changes []api.Event
	}{c.frame(r, "Faults", "/faults"), c.config.Faults.Targets(), c.config.Env.Config.Faults, c.config.Faults.Active(), c.newest(api.EventChange)})
}

type rulesPage struct {
	frame
	Version  uint64
	Degrade  rules.Degrade
	Features []rules.Feature
	Counts   part[api.Traffic]
	Hot      part[[]api.HotProduct]
	Trial    *api.Trial
	History  part[[]api.RulesFile]
	Editor   editor
}

// editor is the rules file being edited, and why it was refused if it was.
type editor struct {
	Text    string
	Base    uint64
	Canary  string
	Problem string
	Line    int
}

func (c *Console) rules(w http.ResponseWriter, r *http.Request) {
	render(c, w, http.StatusOK, "rules", c.rulesPage(r))
}

func (c *Console) rulesPage(r *http.Request) rulesPage {
	env := c.config.Env
	page := rulesPage{frame: c.frame(r, "Rules", "/rules"), Version: env.RulesVersion(), Degrade: env.Rules().Degrade, Features: rules.Features}
	var wg sync.WaitGroup
	wg.Go(func() { page.Counts = fetch(c, r, c.config.Rules.Traffic) })
	wg.Go(func() { page.Hot = fetch(c, r, c.config.Shop.HotProducts) })
	wg.Go(func() {
		if trial := fetch(c, r, c.config.Rules.Trial); trial.Problem == "" {
			page.Trial = &trial.Value
		}
	})
	if !r.URL.Query().Has("live") { // The history can be large, and neither it nor the editor is refreshed.
		page.History = fetch(c, r, c.config.Rules.History)
	}
	wg.Wait()
	page.Hot.Value = page.Hot.Value[:min(len(page.Hot.Value), 8)]
	if len(page.History.Value) > 0 {
		current := page.History.Value[0]
		page.Editor = editor{Text: current.Text, Base: current.Version}
		if parsed, err := rules.Parse([]byte(current.Text), nil); err == nil { // Env may be a moment behind a change just made.
			page.Version, page.Degrade = current.Version, parsed.Degrade
		}
	}
	return page
}

func (c *Console) orders(w http.ResponseWriter, r *http.Request) {
	page := struct {
		frame
		Charts  []chart
		Audit   api.Audit
		Audited time.Time
		Lanes   part[[]api.ChannelLane]
		Parked  part[api.ParkedMessages]
		Latest  []api.Event
	}{frame: c.frame(r, "Orders", "/orders"), Charts: c.history.charts("/orders"), Latest: c.newest(api.EventOrder)}
	page.Audit, page.Audited = c.config.Auditor.Last()
	page.Lanes = fetch(c, r, c.config.Shop.Lanes)
	page.Parked = fetch(c, r, func(ctx context.Context) (api.ParkedMessages, error) { return c.config.Shop.Parked(ctx, 0) })
	render(c, w, http.StatusOK, "orders", page)
}

func (c *Console) phone(w http.ResponseWriter, r *http.Request) {
	page := struct {
		frame
		Charts []chart
		Phone  string
		Inbox  part[api.Inbox]
	}{frame: c.frame(r, "Phone", "/phone"), Charts: c.history.charts("/phone"), Phone: r.URL.Query().Get("phone")}
	if page.Phone != "" {
		page.Source += "&phone=" + url.QueryEscape(page.Phone)
		page.Inbox = fetch(c, r, func(ctx context.Context) (api.Inbox, error) { return c.config.Shop.Inbox(ctx, page.Phone) })
		slices.Reverse(page.Inbox.Value.Messages)
	}
	render(c, w, http.StatusOK, "phone", page)
}
