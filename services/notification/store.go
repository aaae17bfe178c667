package notification

import (
	"context"
	"crypto/hmac"
	"embed"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/db"
)

//go:embed migrations
var migrations embed.FS

var schema = db.Schema{Name: "notification", Files: migrations}

type store struct{ db *db.DB }

// replaceCode gives a phone a new code, and carries its misses over. If it has too many for the code
// to be of use, locked is how long that will last.
func (s store) replaceCode(ctx context.Context, phone, code []byte, expires time.Time) (locked time.Duration, err error) {
	return db.Write(ctx, s.db, func(tx *db.Tx) (time.Duration, error) {
		now := time.Now()
		lockedUntil, err := db.One(tx, db.Value[int64], `
			INSERT INTO codes (phone, code, expires, guesses, misses, window_end) VALUES ($1, $2, $3, 0, 0, $4)
			ON CONFLICT (phone) DO UPDATE SET code = $2, expires = $3, guesses = 0,
				misses     = CASE WHEN codes.window_end > $5 THEN codes.misses ELSE 0 END,
				window_end = CASE WHEN codes.window_end > $5 THEN codes.window_end ELSE $4 END
			RETURNING CASE WHEN misses >= $6 THEN window_end ELSE 0 END`,
			phone, code, expires.UnixMilli(), now.Add(missWindow).UnixMilli(), now.UnixMilli(), missesPerWindow)
		return max(time.UnixMilli(lockedUntil).Sub(now), 0), err
	})
}

// guess counts the guess before it compares, and the count locks the row: guesses that race get no extra tries,
// and only one of them can spend the code.
func (s store) guess(ctx context.Context, phone, code []byte) (right bool, err error) {
	return db.Write(ctx, s.db, func(tx *db.Tx) (bool, error) {
		live, err := db.All(tx, db.Value[[]byte], `
			UPDATE codes SET guesses = guesses + 1, misses = misses + 1
			WHERE phone = $1 AND expires > $2 AND guesses < $3 AND misses < $4 RETURNING code`,
			phone, time.Now().UnixMilli(), guessesPerCode, missesPerWindow)
		if len(live) == 0 || !hmac.Equal(live[0], code) {
			return false, err
		}
		_, err = tx.Exec(`DELETE FROM codes WHERE phone = $1`, phone)
		return true, err
	})
}

func campaignColumns(c *campaign) []any { return []any{&c.ID, &c.Text, &c.Recipients, &c.queued} }

func (s store) addCampaign(ctx context.Context, c api.Campaign) error {
	return db.Change(ctx, s.db, func(tx *db.Tx) error {
		added, err := tx.Exec(`
			INSERT INTO campaigns (id, body, recipients, queued, started, due) VALUES ($1, $2, $3, 0, $4, $4) ON CONFLICT DO NOTHING`,
			c.ID, c.Text, c.Recipients, time.Now().UnixMilli())
		if err != nil {
			return err
		}
		if added == 0 {
			known, err := db.One(tx, campaignColumns, `SELECT id, body, recipients, queued FROM campaigns WHERE id = $1`, c.ID)
			if err == nil && known.Campaign != c {
				return api.Errorf(api.Conflict, "a different campaign has this id")
			}
			return err
		}
		waiting, err := db.One(tx, db.Value[int], `SELECT count(*) FROM campaigns WHERE due IS NOT NULL`)
		if waiting > maxCampaigns {
			return api.Errorf(api.Busy, "%d campaigns are already waiting", maxCampaigns)
		}
		return err
	})
}

// claimCampaign leases a campaign to this replica, if one is due.
func (s store) claimCampaign(ctx context.Context) ([]campaign, error) {
	return db.Claim(ctx, s.db, db.Backlog[campaign]{
		Table: "campaigns", Key: "id", Returning: "id, body, recipients, queued", Columns: campaignColumns, Lease: campaignLease,
	}, 1)
}

// noteProgress ends the lease. It never moves a campaign back, as a replica that outlasted its lease might.
func (s store) noteProgress(ctx context.Context, c campaign) error {
	var due *int64
	if c.queued < c.Recipients {
		due = new(time.Now().UnixMilli())
	}
	return db.Change(ctx, s.db, func(tx *db.Tx) error {
		_, err := tx.Exec(`UPDATE campaigns SET queued = $2, due = $3 WHERE id = $1 AND queued < $2`, c.ID, c.queued, due)
		return err
	})
}

// prune removes finished campaigns, and codes whose misses no longer count. After a failure, the next round catches up.
func (s store) prune(ctx context.Context) (more bool) {
	pruned, err := db.Write(ctx, s.db, func(tx *db.Tx) (int64, error) {
		now := time.Now()
		if _, err := tx.Exec(`DELETE FROM campaigns WHERE due IS NULL AND started < $1`, now.Add(-campaignMemory).UnixMilli()); err != nil {
			return 0, err
		}
		// The outer test spares a row that has just been given a new code.
		return tx.Exec(`DELETE FROM codes WHERE expires < $1 AND phone IN (SELECT phone FROM codes WHERE expires < $1 LIMIT $2)`,
			now.Add(-missWindow).UnixMilli(), pruneBatch)
	})
	return err == nil && pruned == pruneBatch
}
