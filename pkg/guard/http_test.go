package guard_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/watertight-shop/watertight/pkg/bulkhead"
	"github.com/watertight-shop/watertight/pkg/guard"
	"github.com/watertight-shop/watertight/pkg/shed"
)

// wire hands a handler nothing of a request but its headers, as a network would.
type wire struct{ http.Handler }

func (w wire) RoundTrip(r *http.Request) (*http.Response, error) {
	received, reply := httptest.NewRequest(r.Method, "/", nil), httptest.NewRecorder()
	received.Header = r.Header
	w.ServeHTTP(reply, received)
	return reply.Result(), nil
}

func TestDeadlineAndPriorityTravelAndExpiredWorkIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		served := 0
		transport := guard.Transport(wire{guard.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			served++
			deadline, _ := r.Context().Deadline()
			equal(t, "time left", time.Until(deadline), 300*ms)
			equal(t, "priority", shed.From(r.Context()), shed.Checkout)
		}))})
		ctx, cancel := context.WithTimeout(shed.With(t.Context(), shed.Checkout), time.Second)
		defer cancel()
		for _, want := range []int{http.StatusOK, http.StatusGatewayTimeout} {
			time.Sleep(700 * ms)
			request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
			response, _ := transport.RoundTrip(request)
			response.Body.Close()
			equal(t, "status", response.StatusCode, want)
			equal(t, "headers added to the caller's request", len(request.Header), 0)
		}
		equal(t, "served", served, 1)
	})
}

func TestTransportKeepsAConnectionForEveryPermit(t *testing.T) {
	transport := guard.NewTransport(guard.Policy{Deadline: time.Minute, Bulkhead: bulkhead.Limits{Size: 40}, Connect: 3 * time.Second})
	equal(t, "idle connections", transport.MaxIdleConnsPerHost, 40)
	if transport.MaxIdleConns != 0 {
		t.Errorf("a total of %d undercuts that", transport.MaxIdleConns)
	}
}

func TestConnectLimitsAHandshakeThatIsNeverAnswered(t *testing.T) {
	server := httptest.NewUnstartedServer(nil) // It listens, and never accepts.
	defer server.Close()
	client := http.Client{Transport: guard.NewTransport(guard.Policy{Deadline: time.Hour, Connect: 20 * ms})}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+server.Listener.Addr().String(), nil)
	response, err := client.Do(request)
	if err == nil {
		response.Body.Close()
	}
	if err == nil || ctx.Err() != nil {
		t.Errorf("got %v, and the caller's context says %v", err, ctx.Err())
	}
}

func FuzzAccept(f *testing.F) {
	for _, timeout := range []string{"", "0", "250", "-1", "1e3", "9223372036854775807", "99999999999999999999", "\x00"} {
		f.Add(timeout, "checkout")
		f.Add(timeout, "500")
	}
	f.Fuzz(func(t *testing.T, timeout, priority string) {
		synctest.Test(t, func(t *testing.T) {
			parent, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			ctx, cancel := guard.Accept(parent, http.Header{"Guard-Timeout": {timeout}, "Guard-Priority": {priority}})
			defer cancel()
			deadline, _ := ctx.Deadline()
			if left := time.Until(deadline); left < 0 || left > time.Minute {
				t.Errorf("%q leaves %v of a minute", timeout, left)
			}
			if got := shed.From(ctx); got != shed.Browse && got.String() != priority {
				t.Errorf("%q gives the priority %v", priority, got)
			}
		})
	})
}
