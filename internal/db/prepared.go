package db

import (
	"context"
	"database/sql"
	"sync"
)

// maxPrepared is above any service's count of fixed statements. It bounds those built with [Tuples].
const maxPrepared = 256

type preparer interface {
	querier
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// prepared keeps SQLite's compiled statements, as pgx does for PostgreSQL. Compiling a short one costs more than running it.
type prepared struct {
	on         preparer
	mu         sync.Mutex
	statements map[string]*sql.Stmt
}

func prepare(on preparer) *prepared {
	return &prepared{on: on, statements: map[string]*sql.Stmt{}}
}

// statement returns nil if the query is to be run unprepared, which is also how a faulty one reports its error.
func (p *prepared) statement(ctx context.Context, query string) *sql.Stmt {
	p.mu.Lock()
	defer p.mu.Unlock()
	statement := p.statements[query]
	if statement == nil && len(p.statements) < maxPrepared {
		if statement, _ = p.on.PrepareContext(ctx, query); statement != nil {
			p.statements[query] = statement
		}
	}
	return statement
}

func (p *prepared) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if statement := p.statement(ctx, query); statement != nil {
		return statement.ExecContext(ctx, args...)
	}
	return p.on.ExecContext(ctx, query, args...)
}

func (p *prepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if statement := p.statement(ctx, query); statement != nil {
		return statement.QueryContext(ctx, args...)
	}
	return p.on.QueryContext(ctx, query, args...)
}

func (p *prepared) close() {
	for _, statement := range p.statements {
		_ = statement.Close() // Nothing is lost with a statement.
	}
}
