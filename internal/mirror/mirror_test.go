package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/watertight-shop/watertight/internal/api"
)

// A fixture is a catalog of numbered products, and a follower that notes what it is told.
type fixture struct {
	*Mirror
	size   api.ProductID
	broken func(*api.Page[api.Product]) error
	told   []string
}

func newFixture(size api.ProductID) *fixture {
	f := &fixture{size: size}
	f.Mirror = &Mirror{list: f.listProducts, follower: f}
	return f
}

func (f *fixture) listProducts(_ context.Context, r api.ProductsRequest) (api.Page[api.Product], error) {
	after, _ := strconv.Atoi(r.Cursor)
	var products []api.Product
	for id := max(api.FirstProduct, api.ProductID(after+1)); id < api.FirstProduct+f.size && len(products) < r.Limit; id++ {
		products = append(products, api.Product{ID: id, Name: "first", Description: "long", Version: 2})
	}
	page := api.PageOf(products, r.Limit, func(p api.Product) string { return fmt.Sprint(p.ID) })
	if f.broken != nil && after > 0 {
		return page, f.broken(&page)
	}
	return page, nil
}

func (f *fixture) Add(_ context.Context, products []api.Product) {
	f.told = append(f.told, fmt.Sprint(len(products), " from ", products[0].ID, " ", products[0].Description))
}

func (f *fixture) CaughtUp(context.Context) error { return nil }

func (f *fixture) Change(p api.Product, oldName string) {
	f.told = append(f.told, oldName+" to "+p.Name)
}

func TestReadingGoesOnWhereItStoppedAndFindsNewProducts(t *testing.T) {
	f := newFixture(PageSize + 10)
	for _, f.broken = range []func(*api.Page[api.Product]) error{
		func(*api.Page[api.Product]) error { return errors.New("down") },
		func(page *api.Page[api.Product]) error { page.Items = slices.Delete(page.Items, 3, 4); return nil },
	} {
		if err := f.readToEnd(t.Context()); err == nil || f.Len() != PageSize {
			t.Fatalf("%d products, %v", f.Len(), err)
		}
	}
	f.broken = nil
	for _, more := range []api.ProductID{0, 0, 5} {
		f.size += more
		if err := f.readToEnd(t.Context()); err != nil || f.Len() != int(f.size) {
			t.Fatalf("%d of %d products, %v", f.Len(), f.size, err)
		}
	}
	if want := []string{"2500 from 10001 long", "10 from 12501 long", "5 from 12511 long"}; !slices.Equal(f.told, want) {
		t.Errorf("the follower was told %q", f.told)
	}
}

func TestLateRepeatedAndUnknownChangesAreDropped(t *testing.T) {
	f := newFixture(2)
	if err := f.readToEnd(t.Context()); err != nil {
		t.Fatal(err)
	}
	const id = api.FirstProduct + 1
	for _, p := range []api.Product{
		{ID: id, Version: 1, Name: "before the page"},
		{ID: id, Version: 4, Name: "newest", Description: "long"},
		{ID: id, Version: 4, Name: "again"},
		{ID: id, Version: 3, Name: "overtaken"},
		{ID: id + 1, Version: 9, Name: "not here yet"},
		{ID: -1, Version: 9, Name: "impossible"},
	} {
		f.change(t.Context(), p)
	}
	want := []api.Product{{ID: id, Version: 4, Name: "newest", Category: api.CategoryOf(id)}}
	if got := f.Products(0, id, id+1); !slices.Equal(got, want) || !slices.Equal(f.told[1:], []string{"first to newest"}) {
		t.Errorf("the mirror has %+v, and the follower was told %q", got, f.told)
	}
}
