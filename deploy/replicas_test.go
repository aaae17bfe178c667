//go:build stack

package deploy

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/testkit"
	"github.com/watertight-shop/watertight/loadtest"
)

var replicated = []string{"gateway", "order", "inventory", "payment"}

// steadyTrade has no retries, so that every failure is seen.
const steadyTrade = `
about: Browsing and buying until told to stop.
traffic:
  shoppers: {load: 40/s, mix: {browse: 2, search: 1, checkout: 1}, channels: c01-c40}
stages:
  - hold: 20m
`

const flashSale = `
about: 600 buyers want 100 units.
setup:
  stock: {10002: 100}
traffic:
  fans: {load: 60/s, mix: checkout, products: 10002, channels: c01-c40, customers: 600}
stages:
  - hold: 10s
audit: true
thresholds:
  units sold: last(fans:paid) = 100
`

func TestReplicas(t *testing.T) {
	t.Setenv("WATERTIGHT_TRAFFIC", "false") // so that the orders can settle
	var scale []string
	for _, service := range replicated {
		scale = append(scale, "--scale", service+"=2")
	}
	s := up(t, scale...)
	s.awaitReplicas(t)
	t.Run("a rolling restart fails no request", s.restartInTurn)
	t.Run("killed containers leave the audit clean", s.kill)
	t.Run("containers cut off the network leave the audit clean", s.cutOff)
	t.Run("a flash sale sells exactly its stock", s.sellOut)
}

func (s *stack) restartInTurn(t *testing.T) {
	result := s.underLoad(t, func() {
		for _, service := range replicated {
			for _, container := range s.containers(t, service) {
				s.docker(t, "restart", container)
				s.awaitReplicas(t)
			}
		}
	})
	for _, step := range result.Steps {
		for _, outcome := range []string{"refused", "failed", "timed-out"} {
			if n := step.Outcomes[outcome].Count; n > 0 {
				t.Errorf("%s: %d of %d %s", step.Step, n, step.Sent, outcome)
			}
		}
	}
}

// kill leaves the containers dead until the audit is done, so the survivors must finish their work.
func (s *stack) kill(t *testing.T) {
	var victims []string
	for _, service := range replicated {
		victims = append(victims, s.containers(t, service)[0])
	}
	s.underLoad(t, func() {
		s.docker(t, append([]string{"kill"}, victims...)...)
		time.Sleep(10 * time.Second)
	})
	s.docker(t, append([]string{"start"}, victims...)...)
	s.awaitReplicas(t)
}

func (s *stack) cutOff(t *testing.T) {
	s.underLoad(t, func() {
		network, victims := s.project+"_default", map[string]string{}
		for _, service := range replicated {
			victims[service] = s.containers(t, service)[0]
			s.docker(t, "network", "disconnect", network, victims[service])
		}
		time.Sleep(20 * time.Second) // Their leases run out, and they return believing that they hold them.
		for service, container := range victims {
			s.docker(t, "network", "connect", "--alias", service, network, container)
		}
		s.awaitReplicas(t)
	})
}

func (s *stack) sellOut(t *testing.T) {
	if result := s.load(t.Context(), t, flashSale); result == nil || !result.Passed {
		t.Fail()
	}
}

// underLoad does something to a shop that is trading, and then waits for a clean audit with every order settled.
func (s *stack) underLoad(t *testing.T, do func()) (result *loadtest.Result) {
	ctx, stop := context.WithCancel(t.Context())
	var trade sync.WaitGroup
	defer trade.Wait()
	defer stop()
	trade.Go(func() { result = s.load(ctx, t, steadyTrade) })
	time.Sleep(5 * time.Second)
	do()
	time.Sleep(5 * time.Second)
	stop()
	trade.Wait()
	if result == nil {
		t.FailNow()
	}
	for _, step := range result.Steps {
		if step.Outcomes["wrong"].Count > 0 || step.Outcomes["good"].Count == 0 {
			t.Errorf("%s: %+v", step.Step, step.Outcomes)
		}
	}
	testkit.Eventually(t, "every order has settled", func() bool {
		audit, ok := s.audit(t)
		return ok && audit.Orders > 0 && audit.Unsettled == 0
	})
	return result
}

func (s *stack) load(ctx context.Context, t *testing.T, file string) (result *loadtest.Result) {
	scenario, err := loadtest.Parse("replicas", []byte(file))
	if err == nil {
		result, err = loadtest.Run(ctx, loadtest.Shop{URL: s.shop, Console: s.console, Token: s.token}, scenario, loadtest.Options{})
	}
	if err != nil {
		t.Error(err)
		return nil
	}
	var summary strings.Builder
	_ = result.WriteSummary(&summary)
	t.Log(&summary)
	return result
}

// awaitReplicas waits as an orchestrator does: until each replica is ready, and then for its callers to notice.
func (s *stack) awaitReplicas(t *testing.T) {
	t.Helper()
	for _, service := range replicated {
		testkit.Eventually(t, fmt.Sprint("two replicas of ", service, " are ready"), func() bool {
			status, _ := s.operator.Status(t.Context())
			ready := 0
			for _, r := range status.Of(api.Service(service)) {
				if !r.Stale && r.Status.Ready {
					ready++
				}
			}
			return ready == 2
		})
	}
	time.Sleep(3 * time.Second) // DNS is asked every second, and then the proxy checks once more.
}
