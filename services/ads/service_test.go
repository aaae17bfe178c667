package ads

import (
	"testing"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host/hosttest"
)

func TestEveryCategoryFillsItsSlotsWithDifferentAds(t *testing.T) {
	shop := hosttest.New(t, Service)
	for _, category := range api.Categories {
		ads := hosttest.MustCall(shop, api.GetAds, category)
		if len(ads) != slots || ads[0] == ads[1] {
			t.Errorf("%s got %v", category, ads)
		}
	}
	if _, err := hosttest.Call(shop, api.GetAds, "submarines"); !api.Is(err, api.NotFound) {
		t.Errorf("an unknown category got %v", err)
	}
}

func TestAHigherBidWinsTheFirstSlotMoreOften(t *testing.T) {
	getAds := hosttest.Bind(hosttest.New(t, Service), api.GetAds)
	wins := map[string]int{}
	for range 1000 {
		ads, err := getAds(t.Context(), "tea")
		if err != nil {
			t.Fatal(err)
		}
		wins[ads[0].Query]++
	}
	// The bids are 8 and 4 of 18, so the expected gap is eight standard deviations.
	if wins["kettle"] <= wins["teapot"] || wins["teapot"] == 0 {
		t.Errorf("wins: %v", wins)
	}
}
