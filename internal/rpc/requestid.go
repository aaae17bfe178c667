package rpc

import (
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
)

// RequestIDHeader carries the id that ties together the log lines of one request in every service.
const RequestIDHeader = "X-Request-Id"

type requestIDKey struct{}

// WithRequestID adopts the id that a caller offered, if it is short and plain enough for a log, or makes one.
func WithRequestID(ctx context.Context, offered string) (_ context.Context, id string) {
	id = offered
	if id == "" || len(id) > 64 || strings.ContainsFunc(id, unusual) {
		id = strconv.FormatUint(rand.Uint64(), 36)
	}
	return context.WithValue(ctx, requestIDKey{}, id), id
}

func unusual(r rune) bool {
	return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

// RequestID returns the id of the request that ctx belongs to, or "".
func RequestID(ctx context.Context) string {
	id, _ := ctx.Value(requestIDKey{}).(string)
	return id
}
