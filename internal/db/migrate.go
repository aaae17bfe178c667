package db

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

// ErrNewer means that a later release has changed the database in ways that this one does not know.
var ErrNewer = errors.New("the database was written by a newer version of Watertight; upgrade, or start with an empty one")

// Schema is a set of tables with a history of its own.
type Schema struct {
	Name string
	// Files holds goose migrations in a folder called migrations.
	Files fs.FS
}

// Migrate brings the schemas up to date and lets calls through. Call it until it succeeds, and then no more.
// Replicas that start together take turns.
func (d *DB) Migrate(ctx context.Context) error {
	unlock, err := d.lockSchema(ctx)
	if err != nil {
		return fmt.Errorf("reach the database: %w", err)
	}
	defer unlock()
	for _, schema := range d.config.Schemas {
		if err := d.migrate(ctx, schema); err != nil {
			return fmt.Errorf("migrate %s: %w", schema.Name, err)
		}
	}
	close(d.migrated)
	return nil
}

// Migrated is closed once the database can be used.
func (d *DB) Migrated() <-chan struct{} { return d.migrated }

func (d *DB) migrate(ctx context.Context, schema Schema) error {
	dialect := goose.DialectSQLite3
	if d.postgres() {
		dialect = goose.DialectPostgres
	}
	files, err := fs.Sub(schema.Files, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, d.readPool, files, goose.WithTableName(schema.Name+"_versions"))
	if err != nil {
		return err
	}
	current, latest, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > latest {
		return fmt.Errorf("found version %d, know up to %d: %w", current, latest, ErrNewer)
	}
	_, err = provider.Up(ctx)
	return err
}

// lockSchema is taken here rather than left to goose, which creates its own table before it locks.
func (d *DB) lockSchema(ctx context.Context) (unlock func(), err error) {
	if !d.postgres() {
		file := flock.New(d.config.File + ".lock")
		_, err := file.TryLockContext(ctx, 20*time.Millisecond)
		return func() { _ = file.Unlock() }, err
	}
	conn, err := d.writePool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.ExecContext(ctx, "SELECT pg_advisory_lock($1)", lock.DefaultLockID); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return func() {
		// If this fails the connection is broken, which releases the lock too.
		_, _ = conn.ExecContext(context.WithoutCancel(ctx), "SELECT pg_advisory_unlock($1)", lock.DefaultLockID)
		_ = conn.Close()
	}, nil
}
