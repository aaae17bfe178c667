package main

import (
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/loadtest"
	"github.com/watertight-shop/watertight/services/ads"
	"github.com/watertight-shop/watertight/services/catalog"
	"github.com/watertight-shop/watertight/services/gateway"
	"github.com/watertight-shop/watertight/services/inventory"
	"github.com/watertight-shop/watertight/services/monitoring"
	"github.com/watertight-shop/watertight/services/notification"
	"github.com/watertight-shop/watertight/services/order"
	"github.com/watertight-shop/watertight/services/partners"
	"github.com/watertight-shop/watertight/services/payment"
	"github.com/watertight-shop/watertight/services/recommendation"
	"github.com/watertight-shop/watertight/services/search"
	"github.com/watertight-shop/watertight/services/shipping"
)

// services is the whole shop.
var services = host.Shop{
	gateway.Service,
	catalog.Service,
	search.Service,
	recommendation.Service,
	ads.Service,
	inventory.Service,
	order.Service,
	notification.Service,
	partners.Service,
	payment.Service,
	shipping.Service,
	monitoring.Service(loadtest.Background),
}
