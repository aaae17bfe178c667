package host

import (
	"context"
	"io"
	"log/slog"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/watertight-shop/watertight/internal/rpc"
	"github.com/watertight-shop/watertight/internal/trace"
)

// logHandler adds a request's ids to its lines. It also limits their rate: in an outage every
// request has something to say, and writing it all down would be a second outage.
type logHandler struct {
	slog.Handler
	lines   *rate.Limiter
	skipped *atomic.Int64
}

func newLogger(out io.Writer, level slog.Level) *slog.Logger {
	text := slog.NewTextHandler(out, &slog.HandlerOptions{Level: level})
	return slog.New(logHandler{text, rate.NewLimiter(5, 50), new(atomic.Int64)})
}

func (h logHandler) Handle(ctx context.Context, line slog.Record) error {
	if line.Level > slog.LevelDebug && !h.lines.Allow() {
		h.skipped.Add(1)
		return nil
	}
	if id := rpc.RequestID(ctx); id != "" {
		line.AddAttrs(slog.String("request_id", id))
	}
	if id := trace.ID(ctx); id != "" {
		line.AddAttrs(slog.String("trace_id", id))
	}
	if n := h.skipped.Swap(0); n > 0 {
		line.AddAttrs(slog.Int64("lines_skipped", n))
	}
	return h.Handler.Handle(ctx, line)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.Handler = h.Handler.WithAttrs(attrs)
	return h
}

func (h logHandler) WithGroup(name string) slog.Handler {
	h.Handler = h.Handler.WithGroup(name)
	return h
}
