package main

import (
	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/services/ads"
)

// services is the whole shop.
var services = host.Shop{
	ads.Service,
}
