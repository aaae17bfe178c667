// Package pause is time.Sleep for work that can be cancelled.
package pause

import (
	"context"
	"time"
)

// For waits for d, and reports false if ctx ends first.
func For(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil // A select would toss a coin.
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
