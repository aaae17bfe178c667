package main

import (
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/services/ads"
	"github.com/watertight-shop/watertight/services/partners"
	"github.com/watertight-shop/watertight/services/payment"
	"github.com/watertight-shop/watertight/services/shipping"
)

// services is the whole shop.
var services = host.Shop{
	ads.Service,
	partners.Service,
	payment.Service,
	shipping.Service,
}
