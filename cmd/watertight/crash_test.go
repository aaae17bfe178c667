//go:build unix

package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/bus"
	"github.com/watertight-shop/watertight/internal/testkit"
)

var (
	crashOrders = flag.Int("crash-orders", 120, "orders that the crash test places on each database")
	crashSeed   = flag.Uint64("crash-seed", 1, "seed of the crash test's orders and blows")
)

const (
	crashProducts = 8
	// leastBlows keeps a short run going until each kind of blow has landed.
	leastBlows = 8
)

// crashBuyers grows with the run, since buyers spend most of their time waiting for the shop to come back.
func crashBuyers() int { return max(12, *crashOrders/50) }

// TestCrashes places orders, resends and cancels them while processes are killed and the database and the bus are cut.
// It judges by what its own customers were told and by the partners' ledger, and by the audit as well.
func TestCrashes(t *testing.T) {
	t.Run("SQLite", func(t *testing.T) { crashTest(t, nil) })
	t.Run("PostgreSQL", func(t *testing.T) {
		var names []string
		for _, service := range services {
			names = append(names, string(service.Name))
		}
		direct := testkit.Postgres(t, names...)
		parsed, err := url.Parse(direct)
		must(t, err)
		server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
		proxy := toxiproxy.NewProxy(server, "postgres", "127.0.0.1:"+testkit.FreePort(t), parsed.Host)
		must(t, proxy.Start())
		t.Cleanup(proxy.Stop)
		crashTest(t, proxy, "WATERTIGHT_POSTGRES="+strings.Replace(direct, parsed.Host, proxy.Listen, 1))
	})
}

// crash is one run.
type crash struct {
	*runningShop
	postgres *toxiproxy.Proxy // nil on SQLite
	bus      *bus.Server
	busDir   string
	blows    atomic.Int64

	mu       sync.Mutex
	accepted map[api.OrderID]customer
}

func crashTest(t *testing.T, postgres *toxiproxy.Proxy, settings ...string) {
	c := &crash{postgres: postgres, busDir: t.TempDir(), accepted: map[api.OrderID]customer{}}
	port, _ := strconv.Atoi(testkit.FreePort(t))
	c.startBus(t, port)
	t.Cleanup(func() { c.bus.Close() })
	c.runningShop = startUp(t, append(settings, "WATERTIGHT_NATS="+c.bus.URL(), "WATERTIGHT_PACKING=1s", "WATERTIGHT_SLACK=2")...)

	// The first product has too little for its orders, so that sold-out refusals race with releases.
	stocked := map[api.ProductID]int64{}
	for i := range crashProducts {
		id := api.FirstProduct + api.ProductID(i)
		stocked[id] = int64(*crashOrders) * min(int64(i)*100+1, 100) / 10
		_, err := c.operator.SetProduct(t.Context(), id, api.ProductChange{Stock: new(stocked[id])})
		must(t, err)
	}
	_, err := c.operator.ApplyRules(t.Context(), []byte("limits: []\ndegrade: {level: 0}"), 0)
	must(t, err)

	ctx, calm := context.WithCancel(t.Context())
	var havoc, buyers sync.WaitGroup
	havoc.Go(func() { c.wreak(ctx, t) })
	for buyer := range crashBuyers() {
		buyers.Go(func() { c.shop(t, buyer) })
	}
	buyers.Wait()
	calm()
	havoc.Wait()

	audit := c.settle(t)
	states := c.verify(t, stocked)
	t.Logf("%d blows; %d orders accepted, %d on file; %v", c.blows.Load(), len(c.accepted), audit.Orders, states)
}

func (c *crash) startBus(t *testing.T, port int) {
	var err error
	c.bus, err = bus.Embed(c.busDir, "crash-test", port)
	must(t, err)
}

// wreak lands a blow every second or so: three kills, then the database or the bus.
func (c *crash) wreak(ctx context.Context, t *testing.T) {
	random := rand.New(rand.NewPCG(*crashSeed, 0))
	victims := []api.Service{api.Order, api.Order, api.Order, api.Payment, api.Payment, api.Inventory, api.Inventory, api.Partners, api.Shipping, api.Gateway, api.Catalog}
	for ctx.Err() == nil {
		outage := time.Duration(500+random.IntN(2000)) * time.Millisecond
		switch c.blows.Load() % 8 {
		case 3:
			c.cutDatabase(t, outage)
		case 6:
			port := c.bus.Port()
			c.bus.Close()
			time.Sleep(outage)
			c.startBus(t, port)
		default:
			c.kill(t, victims[random.IntN(len(victims))])
			time.Sleep(outage / 2)
		}
		c.blows.Add(1)
	}
}

func (c *crash) kill(t *testing.T, service api.Service) {
	for _, p := range c.current(t).Services {
		if p.Name == service {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // It may still be dead from last time.
		}
	}
}

// cutDatabase also kills the order service midway, with whatever it has spooled.
func (c *crash) cutDatabase(t *testing.T, outage time.Duration) {
	if c.postgres != nil {
		c.postgres.Stop()
		defer func() { must(t, c.postgres.Start()) }()
	} else {
		testkit.Eventually(t, "the fault is set", func() bool {
			// The write is made and its reply lost, so that the spool gets orders that the database has too.
			_, err := c.operator.SetFault(t.Context(), "order.db", api.FaultRequest{Kind: api.FaultLostReply, For: api.Duration(outage)})
			return err == nil
		})
	}
	time.Sleep(outage / 2)
	c.kill(t, api.Order)
	time.Sleep(outage / 2)
}

// shop places one buyer's share of the orders.
func (c *crash) shop(t *testing.T, buyer int) {
	random := rand.New(rand.NewPCG(*crashSeed, uint64(buyer+1)))
	me, share := newCustomer(t, c.Shop), (*crashOrders+crashBuyers()-1)/crashBuyers()
	for n := range share {
		testkit.Eventually(t, "the blows keep up", func() bool { return c.blows.Load() >= int64((n+1)*leastBlows/share)-1 })
		var items []api.Item
		for _, i := range random.Perm(crashProducts)[:1+random.IntN(3)] {
			items = append(items, api.Item{Product: api.FirstProduct + api.ProductID(i), Quantity: 1 + random.IntN(3)})
		}
		key, channel := fmt.Sprint("order-", n), api.Channels[random.IntN(len(api.Channels))]
		resend, cancel := random.IntN(4) == 0, random.IntN(5) == 0

		placed := me.place(t, key, channel, items...)
		if placed.status == 409 {
			continue
		}
		id := decode[api.OrderView](t, placed).ID
		c.mu.Lock()
		c.accepted[id] = me
		c.mu.Unlock()
		if resend {
			if again := me.place(t, key, channel, items...); again.status != 409 && decode[api.OrderView](t, again).ID != id {
				t.Errorf("resending %s gave %s", id, again.body)
			}
		}
		if cancel {
			if r := me.do(t, "POST", "/orders/"+string(id)+"/cancel", ""); r.status != 200 && r.status != 409 {
				t.Errorf("cancelling %s gave %d: %s", id, r.status, r.body)
			}
		}
	}
}

// verify checks the first three promises, and counts the orders by state.
func (c *crash) verify(t *testing.T, free map[api.ProductID]int64) map[api.OrderState]int {
	ledger, states := c.ledger(t), map[api.OrderState]int{}
	for id, owner := range c.accepted {
		order, owed := owner.order(t, id), int64(0)
		states[order.State]++
		switch order.State {
		case api.OrderPending, api.OrderPaying:
			t.Errorf("order %s is still %s", id, order.State)
		case api.OrderPaid, api.OrderShipped:
			owed = order.TotalCents
			for _, line := range order.Items {
				free[line.Product] -= int64(line.Quantity)
			}
		}
		sums := map[api.LedgerKind]int64{}
		for _, entry := range ledger[id] {
			sums[entry.Kind] += entry.Cents
		}
		if sums[api.LedgerCharge] > order.TotalCents || sums[api.LedgerCharge]-sums[api.LedgerRefund] != owed {
			t.Errorf("order %s is %s for %d cents, but the ledger has %v", id, order.State, order.TotalCents, ledger[id])
		}
		delete(ledger, id)
	}
	if len(ledger) > 0 {
		t.Errorf("money moved for orders that nobody was told of: %v", ledger)
	}
	visitor := newCustomer(t, c.Shop)
	for id, want := range free {
		var page productPage
		testkit.Eventually(t, "the stock is shown", func() bool { page = visitor.product(t, id); return page.Stock != nil })
		if *page.Stock != want || want < 0 {
			t.Errorf("product %d has %d free, want %d", id, *page.Stock, want)
		}
	}
	if states[api.OrderPaid]+states[api.OrderShipped] == 0 {
		t.Errorf("nothing was sold: %v", states)
	}
	return states
}
