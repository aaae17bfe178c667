package search

import (
	"slices"
	"strings"
	"testing"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host/hosttest"
	"github.com/watertight-shop/watertight/internal/mirror"
	"github.com/watertight-shop/watertight/internal/testkit"
	catalogservice "github.com/watertight-shop/watertight/services/catalog"
)

func find(shop *hosttest.Shop, query string) []api.Product {
	return hosttest.MustCall(shop, api.SearchProducts, api.SearchRequest{Query: query, Limit: 20})
}

func TestTheWholeCatalogueIsSearchableWithoutTheCatalog(t *testing.T) {
	shop := hosttest.New(t)
	shop.Config.Products = mirror.PageSize + 50
	replicas := shop.StartAll(Service, catalogservice.Service)
	ends := hosttest.MustCall(shop, api.PriceProducts, []api.ProductID{api.FirstProduct, api.FirstProduct + mirror.PageSize + 49})
	replicas[1].Stop()

	for _, p := range ends {
		if got := find(shop, p.Name); len(got) == 0 || got[0] != p {
			t.Errorf("%q found %+v", p.Name, got)
		}
	}
	for _, word := range api.SearchWords {
		if len(find(shop, word)) == 0 {
			t.Errorf("%q found nothing", word)
		}
	}
	if got := find(shop, ""); got == nil || len(got) != 0 {
		t.Errorf("an empty query found %#v", got)
	}
	for _, bad := range []api.SearchRequest{
		{Query: "tent"}, {Query: "tent", Limit: api.MaxResults + 1}, {Query: strings.Repeat("茶", api.MaxQuery+1), Limit: 1},
	} {
		if _, err := hosttest.Call(shop, api.SearchProducts, bad); !api.Is(err, api.Invalid) {
			t.Errorf("%+v got %v", bad, err)
		}
	}
}

func TestNewPricesAndNamesReachCachedQueries(t *testing.T) {
	shop := hosttest.New(t, catalogservice.Service, Service)
	p := find(shop, "tent")[0]
	update := func(u api.ProductUpdate) {
		u.Product = p.ID
		p = hosttest.MustCall(shop, api.UpdateProduct, u)
		p.Description = ""
	}
	finds := func(query string) bool {
		return slices.ContainsFunc(find(shop, query), func(found api.Product) bool { return found.ID == p.ID })
	}

	update(api.ProductUpdate{PriceCents: new(int64(1))})
	testkit.Eventually(t, "the new price shows", func() bool { return find(shop, "tent")[0] == p })

	old := "tent"
	for _, name := range []string{"Zeppelin", "潜水艇"} {
		if finds(name) {
			t.Fatalf("%s was found before the product had that name", name)
		}
		update(api.ProductUpdate{Name: &name})
		testkit.Eventually(t, "the new name is found", func() bool { return slices.Equal(find(shop, name), []api.Product{p}) })
		if finds(old) || !finds("camping") {
			t.Errorf("by its old name: %v; by its category: %v", finds(old), finds("camping"))
		}
		old = name
	}
}
