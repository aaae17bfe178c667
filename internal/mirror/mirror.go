// Package mirror keeps a copy of the catalogue in a service's memory, so that the service answers
// without calling the catalog, and goes on answering while the catalog is down.
package mirror

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/bus"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/internal/pause"
	"github.com/watertight-shop/watertight/internal/rpc"
)

const (
	// PageSize is the most products in one call of [Follower.Add].
	PageSize = 2500
	// lookAgain is how often to ask for new products. They are seeded, and so have no events.
	lookAgain = 10 * time.Second
	// The pause after a failure doubles from the first of these to the second.
	firstPause, longestPause = 25 * time.Millisecond, 500 * time.Millisecond
)

// A Follower builds something from the catalogue. Its methods are never called at the same time,
// and get products with their descriptions.
type Follower interface {
	// Add gets new products, in order of id and without gaps.
	Add(ctx context.Context, products []api.Product)
	// CaughtUp follows the last Add of a run. An error stops the service.
	CaughtUp(ctx context.Context) error
	// Change gets a newer version of a product, and the name that it had until now.
	Change(product api.Product, oldName string)
}

// Mirror is the copy. It is safe for concurrent use.
type Mirror struct {
	list     rpc.Func[api.ProductsRequest, api.Page[api.Product]]
	follower Follower

	// updating is held from asking for a page until it is stored. A change to a product that is
	// not here yet can therefore be dropped: the page that brings it is read after the change.
	updating sync.Mutex

	mu       sync.RWMutex
	products []api.Product // by id, without descriptions
}

// Start copies the catalogue and then follows its changes. The service is not ready until it has all of it.
func Start(env *host.Env, catalog host.Dependency, follower Follower) *Mirror {
	m := &Mirror{list: rpc.Bind(env.Client(catalog), api.ListProducts), follower: follower}
	ready := env.Starting()
	env.Go(func(ctx context.Context) error { return m.copy(ctx, env, ready) })
	env.Go(func(ctx context.Context) error { return bus.Follow(ctx, env.Bus, api.ProductChanged, m.change) })
	env.Gauge("mirrored_products", "Products in the service's copy of the catalogue.", func() float64 { return float64(m.Len()) })
	return m
}

// Len returns the number of products. Their ids begin at api.FirstProduct.
func (m *Mirror) Len() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.products)
}

// Products returns those of the products that exist, in the order asked and without descriptions.
func (m *Mirror) Products(ids ...api.ProductID) []api.Product {
	m.mu.RLock()
	defer m.mu.RUnlock()
	products := make([]api.Product, 0, len(ids))
	for _, id := range ids {
		if id >= api.FirstProduct && id-api.FirstProduct < api.ProductID(len(m.products)) {
			products = append(products, m.products[id-api.FirstProduct])
		}
	}
	return products
}

func (m *Mirror) copy(ctx context.Context, env *host.Env, ready func()) error {
	complete, backoff := 0, firstPause
	for {
		wait := lookAgain
		if err := m.readToEnd(ctx); err != nil {
			if backoff < longestPause && 2*backoff >= longestPause && ctx.Err() == nil { // Once for each outage.
				env.Log.InfoContext(ctx, "waiting for the catalogue", "cause", err)
			}
			wait, backoff = backoff, min(2*backoff, longestPause)
		} else if backoff = firstPause; m.Len() > complete {
			if err := m.caughtUp(ctx); err != nil {
				return err
			}
			complete = m.Len()
			ready()
		}
		if !pause.For(ctx, wait) {
			return nil
		}
	}
}

func (m *Mirror) readToEnd(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		more, err = m.readPage(ctx)
	}
	return err
}

func (m *Mirror) readPage(ctx context.Context) (more bool, err error) {
	m.updating.Lock()
	defer m.updating.Unlock()
	next := api.FirstProduct + api.ProductID(m.Len())
	request := api.ProductsRequest{PageRequest: api.PageRequest{Limit: PageSize}, Descriptions: true}
	if next > api.FirstProduct {
		request.Cursor = strconv.FormatInt(int64(next-1), 10)
	}
	page, err := m.list(ctx, request)
	if err != nil || len(page.Items) == 0 {
		return false, err
	}
	if first, last := page.Items[0].ID, page.Items[len(page.Items)-1].ID; first != next || int(last-first) != len(page.Items)-1 {
		return false, fmt.Errorf("the catalogue has a gap between products %d and %d", next, last)
	}
	m.mu.Lock()
	for _, p := range page.Items {
		m.products = append(m.products, brief(p))
	}
	m.mu.Unlock()
	m.follower.Add(ctx, page.Items)
	return page.Next != "", nil
}

func (m *Mirror) caughtUp(ctx context.Context) error {
	m.updating.Lock()
	defer m.updating.Unlock()
	return m.follower.CaughtUp(ctx)
}

// change drops an event that is late or repeated.
func (m *Mirror) change(_ context.Context, p api.Product) {
	m.updating.Lock()
	defer m.updating.Unlock()
	known := m.Products(p.ID)
	if len(known) == 0 || known[0].Version >= p.Version {
		return
	}
	m.mu.Lock()
	m.products[p.ID-api.FirstProduct] = brief(p)
	m.mu.Unlock()
	m.follower.Change(p, known[0].Name)
}

// brief drops the description, and shares the category's string among all its products.
func brief(p api.Product) api.Product {
	p.Description, p.Category = "", api.CategoryOf(p.ID)
	return p
}
