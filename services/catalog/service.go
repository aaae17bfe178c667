// Package catalog keeps the products, their prices and their reviews. It shows how to survive a hot key:
// the more a product is viewed, the closer to the caller it is kept.
package catalog

import (
	"context"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/bus"
	"github.com/watertight-shop/watertight/internal/db"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/internal/outbox"
	"github.com/watertight-shop/watertight/internal/rpc"
	"github.com/watertight-shop/watertight/pkg/guard"
	"github.com/watertight-shop/watertight/pkg/tiered"
)

// Service is the catalog service.
var Service = host.Service{
	Name:         api.Catalog,
	Start:        start,
	Dependencies: []host.Dependency{dbReads, dbPricing, dbWrites, redis},
	Protections:  []string{hotTier},
	FaultTargets: []string{redis.Name},
}

type service struct {
	db, pricing *db.DB
	outbox      *outbox.Outbox
	views       *views
	cache       *tiered.Cache[api.ProductDetail]
	hotTier     host.Protection
}

func start(env *host.Env) (err error) {
	s := &service{hotTier: env.Protection(hotTier)}
	s.db = env.DB(host.Database{Schemas: []db.Schema{schema, outbox.Schema}, Reads: dbReads, Writes: dbWrites})
	if s.pricing, err = s.db.Compartment(env.Guard(dbPricing), env.Guard(dbWrites)); err != nil {
		return err
	}
	s.outbox = outbox.Start(env, s.db)
	if s.views, err = startViews(env); err != nil {
		return err
	}
	if err := s.startCache(env); err != nil {
		return err
	}
	s.startSeeding(env)

	rpc.Handle(env.Calls, api.GetProduct, s.getProduct)
	rpc.Handle(env.Calls, api.ListProducts, s.listProducts)
	rpc.Handle(env.Calls, api.PriceProducts, s.priceProducts)
	rpc.Handle(env.Calls, api.AddReview, s.addReview)
	rpc.Handle(env.Calls, api.UpdateProduct, s.updateProduct)
	rpc.Handle(env.Calls, api.HotProducts, s.views.top)
	return nil
}

func (s *service) startCache(env *host.Env) (err error) {
	config, g := productCache, env.Guard(redis)
	config.LoadTimeout *= time.Duration(env.Config.Slack)
	config.Shared.Servers = env.Redis()
	config.Shared.Protect = func(ctx context.Context, command func(context.Context) error) error {
		_, err := guard.Do(ctx, g, func(ctx context.Context) (api.None, error) {
			return api.None{}, env.Faults.Do(ctx, redis.Name, command)
		})
		return err
	}
	if s.cache, err = tiered.New(config, s.loadProduct); err != nil {
		return err
	}
	env.OnStop(s.cache.Close)
	env.Metrics.MustRegister(s.cache)

	// Changes made through other replicas arrive here.
	env.Go(func(ctx context.Context) error {
		return bus.Follow(ctx, env.Bus, api.ProductChanged, func(ctx context.Context, p api.Product) {
			s.cache.Invalidate(ctx, key(p.ID))
		})
	})
	return nil
}
