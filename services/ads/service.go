// Package ads picks advertisements for a category. It is the smallest service, and the one to copy for a new one.
package ads

import (
	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/internal/rpc"
	"github.com/watertight-shop/watertight/pkg/bulkhead"
)

// Service is the ads service.
var Service = host.Service{Name: api.Ads, Start: start}

type service struct {
	auctions *bulkhead.Semaphore
}

func start(env *host.Env) error {
	s := &service{auctions: bulkhead.NewSemaphore(auctionLimits)}
	env.Metrics.MustRegister(bulkhead.Collector("ads/auctions", s.auctions))

	rpc.Handle(env.Calls, api.GetAds, s.getAds)
	return nil
}
