package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/db"
	"github.com/watertight-shop/watertight/internal/outbox"
	"github.com/watertight-shop/watertight/pkg/tiered"
)

// keptReviews is how many of a product's reviews are kept. A new one pushes the oldest out.
const keptReviews = 10

// key names a product in the cache, the view counts and a cursor.
func key(id api.ProductID) string { return strconv.FormatInt(int64(id), 10) }

func parseKey(key string) (api.ProductID, bool) {
	id, err := strconv.ParseInt(key, 10, 64)
	return api.ProductID(id), err == nil && possible(api.ProductID(id))
}

// possible reports whether any catalogue could have id. Others need no look-up.
func possible(id api.ProductID) bool {
	return id >= api.FirstProduct && id < api.FirstProduct+api.MaxProducts
}

func notFound(id api.ProductID) error { return api.Errorf(api.NotFound, "there is no product %d", id) }

func (s *service) getProduct(ctx context.Context, id api.ProductID) (detail api.ProductDetail, err error) {
	if !possible(id) {
		return detail, notFound(id)
	}
	key := key(id)
	if tier := s.views.count(key); s.hotTier.On() {
		detail, err = s.cache.Get(ctx, key, tier)
	} else {
		detail, err = s.loadProduct(ctx, key)
	}
	if errors.Is(err, tiered.ErrMissing) {
		return detail, notFound(id)
	}
	return detail, err
}

// loadProduct says that a product is missing only if the database does. Its failure is another error.
func (s *service) loadProduct(ctx context.Context, key string) (api.ProductDetail, error) {
	id, _ := parseKey(key)
	detail, err := db.Read(ctx, s.db, func(tx *db.Tx) (api.ProductDetail, error) {
		s.views.countRead(key)
		return selectDetail(tx, id, "")
	})
	if errors.Is(err, sql.ErrNoRows) {
		return detail, tiered.ErrMissing
	}
	return detail, err
}

func (s *service) listProducts(ctx context.Context, r api.ProductsRequest) (page api.Page[api.Product], err error) {
	after, ok := parseKey(r.Cursor)
	if !ok && r.Cursor != "" {
		return page, api.Errorf(api.Invalid, "the cursor is not one that a page of products gave")
	}
	products, err := db.Read(ctx, s.db, func(tx *db.Tx) ([]api.Product, error) { return selectPage(tx, after, r) })
	return api.PageOf(products, r.Limit, func(p api.Product) string { return key(p.ID) }), err
}

func (s *service) priceProducts(ctx context.Context, ids []api.ProductID) ([]api.Product, error) {
	if len(ids) == 0 || len(ids) > api.MaxItems {
		return nil, api.Errorf(api.Invalid, "ask for 1 to %d products, not %d", api.MaxItems, len(ids))
	}
	if i := slices.IndexFunc(ids, func(id api.ProductID) bool { return !possible(id) }); i >= 0 {
		return nil, notFound(ids[i])
	}
	found, err := db.Read(ctx, s.pricing, func(tx *db.Tx) ([]api.Product, error) { return selectProducts(tx, ids) })
	if err != nil {
		return nil, err
	}
	products := make([]api.Product, len(ids))
	for i, id := range ids {
		at := slices.IndexFunc(found, func(p api.Product) bool { return p.ID == id })
		if at < 0 {
			return nil, notFound(id)
		}
		products[i] = found[at]
	}
	return products, nil
}

func (s *service) updateProduct(ctx context.Context, u api.ProductUpdate) (api.Product, error) {
	return s.change(ctx, u.Product, func(_ *db.Tx, d *api.ProductDetail) (changed bool, err error) {
		before := d.Product
		if u.Name != nil {
			d.Product.Name = *u.Name
		}
		if u.PriceCents != nil {
			d.Product.PriceCents = *u.PriceCents
		}
		return d.Product != before, nil
	})
}

func (s *service) addReview(ctx context.Context, r api.NewReview) (api.None, error) {
	_, err := s.change(ctx, r.Product, func(tx *db.Tx, d *api.ProductDetail) (changed bool, err error) {
		review := api.Review{Rating: r.Rating, Text: r.Text, Written: time.Now().UTC().Truncate(time.Second)}
		d.Reviews = append([]api.Review{review}, d.Reviews[:min(len(d.Reviews), keptReviews-1)]...)
		return outbox.First(tx, "reviews", r.ID)
	})
	return api.None{}, err
}

// change lets edit alter a product. If it reports a change, that is saved and announced in one transaction.
func (s *service) change(
	ctx context.Context, id api.ProductID, edit func(*db.Tx, *api.ProductDetail) (changed bool, err error),
) (api.Product, error) {
	if !possible(id) {
		return api.Product{}, notFound(id)
	}
	// After the commit, so that no load can miss the change. After an error too, since that may hide a commit.
	defer s.cache.Invalidate(ctx, key(id))

	product, err := db.Write(ctx, s.db, func(tx *db.Tx) (api.Product, error) {
		d, err := selectDetail(tx, id, tx.ForUpdate())
		if err != nil {
			return d.Product, err
		}
		if changed, err := edit(tx, &d); !changed || err != nil {
			return d.Product, err
		}
		d.Product.Version++
		if err := updateDetail(tx, d); err != nil {
			return d.Product, err
		}
		event := fmt.Sprintf("product-%d-%d", id, d.Product.Version)
		return d.Product, outbox.Add(s.outbox, tx, api.ProductChanged, event, d.Product)
	})
	if errors.Is(err, sql.ErrNoRows) {
		return product, notFound(id)
	}
	return product, err
}
