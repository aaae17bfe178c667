package monitoring

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host"
)

// Traffic sends simulated customers to a shop until ctx ends.
type Traffic func(ctx context.Context, shopURL, consoleURL, token string, metrics prometheus.Registerer) error

// customers runs the background traffic while it is wanted.
type customers struct {
	timeline *timeline
	allowed  bool
	wake     func()

	mu     sync.Mutex
	wanted bool
	stop   context.CancelFunc // of the latest run
}

func newCustomers(env *host.Env, traffic Traffic, token string, t *timeline) *customers {
	// Simulated customers place real orders, so they belong only in a shop that is there to be played with.
	c := &customers{timeline: t, allowed: env.Config.Faults || env.Config.Traffic, wanted: env.Config.Traffic, stop: func() {}}
	c.wake = env.Loop(2*time.Second, func(ctx context.Context) bool {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		if !c.begin(stop) {
			return false
		}
		err := traffic(ctx, env.Config.ShopURL, ownURL(env.Config.PublicAddr), token, env.Metrics)
		if ctx.Err() == nil {
			env.Log.InfoContext(ctx, "background traffic ended, and will start again", "error", err) // The shop may still be starting.
		}
		return false
	})
	return c
}

func (c *customers) begin(stop context.CancelFunc) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop = stop
	return c.wanted
}

// Running reports whether the traffic is switched on.
func (c *customers) Running() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wanted
}

// Switch starts or stops the traffic.
func (c *customers) Switch(on bool) error {
	if !c.allowed {
		return api.Errorf(api.Forbidden, "this shop runs without simulated customers; %sTRAFFIC=true allows them", host.Prefix)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case on && !c.wanted:
		c.timeline.note("background traffic started")
		c.wake()
	case !on && c.wanted:
		c.timeline.note("background traffic stopped")
		c.stop()
	}
	c.wanted = on
	return nil
}

// ownURL is how this process reaches the address that it listens at.
func ownURL(address string) string {
	ip, port, _ := net.SplitHostPort(address)
	if ip == "" || net.ParseIP(ip).IsUnspecified() {
		ip = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(ip, port)
}
