// Package db runs one SQL text on SQLite and PostgreSQL, with every call behind a guard.
//
// Write SQL that both understand: $1 parameters, BIGINT for numbers and times, BYTEA for bytes, times passed in
// from Go, and ON CONFLICT rather than catching duplicates. [Tx.ForUpdate] and [Tx.SkipLocked] cover the rest.
package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // Registers "pgx".
	_ "modernc.org/sqlite"             // Registers "sqlite".

	"github.com/watertight-shop/watertight/internal/fault"
	"github.com/watertight-shop/watertight/pkg/guard"
)

// Connections per compartment. More than this only queue inside the database.
const (
	readConnections  = 8
	writeConnections = 16
)

// SQLite's page cache is for each connection, and any write empties the readers'. The system's cache is behind both.
const readCacheKB, writeCacheKB = 256, 2000

// Config says where a database is.
type Config struct {
	// Postgres is a URL. If it is empty the database is the SQLite file at File.
	Postgres string
	File     string
	Schemas  []Schema
	// Reads and Writes guard the two kinds of call. An error from a caller's function counts against
	// the breaker unless it is sql.ErrNoRows, an api.Error below 500 or a guard.Answer.
	Reads, Writes *guard.Guard
	// Faults are applied under the name Target, and to writes under Target-writes as well.
	Faults *fault.Set
	Target string
}

// DB is a database, seen through one pair of guards. It is safe for concurrent use.
type DB struct {
	*database
	reads, writes *guard.Guard
	readPool      *sql.DB
	writePool     *sql.DB
	reader        querier
}

// database is what the compartments of one DB share.
type database struct {
	config   Config
	migrated chan struct{}
	writer   *groupWriter // SQLite only
	pools    []*sql.DB
}

// Open does not connect, so a service can start while its database is down. Calls wait for [DB.Migrate].
func Open(config Config) (*DB, error) {
	root := &DB{database: &database{config: config, migrated: make(chan struct{})}}
	d, err := root.Compartment(config.Reads, config.Writes)
	if err == nil && !d.postgres() {
		d.writer = startGroupWriter(d.writePool)
	}
	return d, err
}

// Compartment returns the same database behind other guards and with connections of its own, for work
// that the rest must not crowd out. Call it during start-up.
func (d *DB) Compartment(reads, writes *guard.Guard) (*DB, error) {
	readPool, readErr := d.openPool(readConnections, readCacheKB)
	writePool, writeErr := d.openPool(writeConnections, writeCacheKB)
	if err := errors.Join(readErr, writeErr); err != nil {
		return nil, err
	}
	c := &DB{database: d.database, reads: reads, writes: writes, readPool: readPool, writePool: writePool, reader: readPool}
	if !d.postgres() {
		c.reader = prepare(readPool)
	}
	return c, nil
}

func (d *database) postgres() bool { return d.config.Postgres != "" }

func (d *database) openPool(size, cacheKB int) (*sql.DB, error) {
	driver, source := "pgx", d.config.Postgres
	if !d.postgres() {
		// synchronous=FULL syncs every commit, which is what lets a reply mean "on disk".
		const options = "?_txlock=immediate&_busy_timeout=10000&_journal_mode=WAL&_synchronous=FULL&_foreign_keys=on"
		driver, source = "sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(d.config.File)}).EscapedPath()+options
		source += fmt.Sprintf("&_pragma=cache_size(-%d)", cacheKB)
	}
	pool, err := sql.Open(driver, source)
	if err != nil {
		return nil, fmt.Errorf("open the database: %w", err)
	}
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	pool.SetConnMaxIdleTime(time.Minute)
	d.pools = append(d.pools, pool)
	return pool, nil
}

// Close closes every compartment.
func (d *DB) Close() error {
	if d.writer != nil {
		d.writer.stop()
	}
	var err error
	for _, pool := range d.pools {
		err = errors.Join(err, pool.Close())
	}
	return err
}

// Read runs fn outside a transaction: each statement sees the latest commit.
func Read[T any](ctx context.Context, d *DB, fn func(*Tx) (T, error)) (T, error) {
	return guarded(ctx, d, d.reads, fn, func(ctx context.Context, fn func(*Tx) error) error {
		return fn(&Tx{ctx: ctx, querier: d.reader, postgres: d.postgres()})
	})
}

// Snapshot is a [Read] in which all statements see the same moment.
func Snapshot[T any](ctx context.Context, d *DB, fn func(*Tx) (T, error)) (T, error) {
	return guarded(ctx, d, d.reads, fn, func(ctx context.Context, fn func(*Tx) error) error {
		moment, err := d.readPool.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
		if err != nil {
			return err
		}
		defer moment.Rollback()
		return fn(&Tx{ctx: ctx, querier: moment, postgres: d.postgres()})
	})
}

// Write runs fn in a transaction, and returns once that is on disk. If fn fails, nothing is written.
// After any other error the outcome is unknown. fn must do nothing slow: on SQLite, all writers wait for it.
func Write[T any](ctx context.Context, d *DB, fn func(*Tx) (T, error)) (T, error) {
	return guarded(ctx, d, d.writes, fn, func(ctx context.Context, fn func(*Tx) error) error {
		return d.config.Faults.Do(ctx, d.config.Target+"-writes", func(ctx context.Context) error {
			if d.writer != nil {
				return d.writer.write(ctx, fn)
			}
			return writePipelined(ctx, d.writePool, fn)
		})
	})
}

// Change is a [Write] without a result.
func Change(ctx context.Context, d *DB, fn func(*Tx) error) error {
	_, err := Write(ctx, d, func(tx *Tx) (struct{}, error) { return struct{}{}, fn(tx) })
	return err
}

func guarded[T any](
	ctx context.Context, d *DB, g *guard.Guard, fn func(*Tx) (T, error), run func(context.Context, func(*Tx) error) error,
) (T, error) {
	return guard.Do(ctx, g, func(ctx context.Context) (result T, err error) {
		select {
		case <-d.migrated:
		case <-ctx.Done():
			return result, fmt.Errorf("the database has not been reached since start-up: %w", ctx.Err())
		}
		err = d.config.Faults.Do(ctx, d.config.Target, func(ctx context.Context) error {
			return run(ctx, func(tx *Tx) (err error) {
				result, err = fn(tx)
				return err
			})
		})
		if errors.Is(err, fault.ErrNoReply) {
			err = fault.ErrInjected // It is the database that is silent. The service still answers its own caller.
		}
		if errors.Is(err, sql.ErrNoRows) {
			err = guard.Answer(err)
		}
		return result, err
	})
}
