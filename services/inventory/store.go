package inventory

import (
	"embed"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/db"
)

//go:embed migrations
var migrations embed.FS

var schema = db.Schema{Name: "inventory", Files: migrations}

// share is what a bucket holds until it has a row. Rows are made when they are first needed,
// so a catalogue of any size starts with an empty table.
const share = api.DefaultStock / buckets

// takeFromBucket is the fast path: one statement on one row.
func takeFromBucket(tx *db.Tx, item api.Item, bucket int) (bool, error) {
	changed, err := tx.Exec(`
		INSERT INTO buckets (product, bucket, free) VALUES ($1, $2, $3)
		ON CONFLICT (product, bucket) DO UPDATE SET free = buckets.free - $4 WHERE buckets.free >= $4`,
		item.Product, bucket, share-item.Quantity, item.Quantity)
	return changed > 0, err
}

func returnToBucket(tx *db.Tx, item api.Item, bucket int) error {
	_, err := tx.Exec(`
		INSERT INTO buckets (product, bucket, free) VALUES ($1, $2, $3)
		ON CONFLICT (product, bucket) DO UPDATE SET free = buckets.free + $4`,
		item.Product, bucket, share+item.Quantity, item.Quantity)
	return err
}

func countFree(tx *db.Tx, products ...api.ProductID) ([]int64, error) {
	type row struct {
		product       api.ProductID
		buckets, free int64
	}
	var args []any
	for _, product := range products {
		args = append(args, product)
	}
	rows, err := db.All(tx, func(r *row) []any { return []any{&r.product, &r.buckets, &r.free} },
		`SELECT product, COUNT(*), CAST(SUM(free) AS BIGINT) FROM buckets WHERE product IN `+db.Tuples(1, len(args))+` GROUP BY product`, args...)
	moved := make(map[api.ProductID]int64, len(rows))
	for _, r := range rows {
		moved[r.product] = r.free - r.buckets*share
	}
	free := make([]int64, len(products))
	for i, product := range products {
		free[i] = api.DefaultStock + moved[product]
	}
	return free, err
}

// lockBuckets locks all of a product's buckets, lowest first, and returns their sum.
func lockBuckets(tx *db.Tx, product api.ProductID) (free int64, err error) {
	var rows []any
	for bucket := range buckets {
		rows = append(rows, product, bucket, share)
	}
	_, err = tx.Exec(`INSERT INTO buckets (product, bucket, free) VALUES `+db.Tuples(buckets, 3)+` ON CONFLICT DO NOTHING`, rows...)
	if err != nil {
		return 0, err
	}
	counts, err := db.All(tx, db.Value[int64], `SELECT free FROM buckets WHERE product = $1 ORDER BY bucket`+tx.ForUpdate(), product)
	for _, count := range counts {
		free += count
	}
	return free, err
}

// spread deals free units evenly over the first inUse of a product's locked buckets, and empties the rest.
func spread(tx *db.Tx, product api.ProductID, free int64, inUse int) error {
	_, err := tx.Exec(`UPDATE buckets SET free = CASE WHEN bucket < $3 THEN (bucket + $2) / $3 ELSE 0 END WHERE product = $1`,
		product, free, inUse)
	return err
}

func addRestock(tx *db.Tx, product api.ProductID, added int64) error {
	_, err := tx.Exec(`
		INSERT INTO restocks (product, added) VALUES ($1, $2)
		ON CONFLICT (product) DO UPDATE SET added = restocks.added + $2`, product, added)
	return err
}

// insertHold returns the state of the order's earlier hold, or "" if this is its first.
// It waits for a transaction that is making one, which is what orders a release and its reservation.
func insertHold(tx *db.Tx, order api.OrderID, state api.HoldState) (earlier api.HoldState, err error) {
	inserted, err := tx.Exec(`INSERT INTO holds (order_id, state) VALUES ($1, $2) ON CONFLICT DO NOTHING`, order, state)
	if err != nil || inserted > 0 {
		return "", err
	}
	return db.One(tx, db.Value[api.HoldState], `SELECT state FROM holds WHERE order_id = $1`, order)
}

// moveHold changes the state of a hold that exists and is not released.
func moveHold(tx *db.Tx, order api.OrderID, to api.HoldState) (moved bool, err error) {
	changed, err := tx.Exec(`UPDATE holds SET state = $2 WHERE order_id = $1 AND state <> 'released'`, order, to)
	return changed > 0, err
}

func insertTaken(tx *db.Tx, r api.Reservation) error {
	var rows []any
	for _, item := range r.Items {
		rows = append(rows, r.Order, item.Product, item.Quantity)
	}
	return tx.Queue(`INSERT INTO taken (order_id, product, quantity) VALUES `+db.Tuples(len(r.Items), 3), rows...)
}

func deleteTaken(tx *db.Tx, order api.OrderID) ([]api.Item, error) {
	return db.All(tx, func(i *api.Item) []any { return []any{&i.Product, &i.Quantity} },
		`DELETE FROM taken WHERE order_id = $1 RETURNING product, quantity`, order)
}
