package main

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/testkit"
)

// traces is an OTLP collector. For each trace it keeps the names of the services and of the events.
type traces struct {
	mu    sync.Mutex
	names map[string][]string
}

func (c *traces) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var export collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range export.GetResourceSpans() {
		service := process.GetResource().GetAttributes()[0].GetValue().GetStringValue()
		for _, scope := range process.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				id := hex.EncodeToString(span.GetTraceId())
				c.names[id] = append(c.names[id], service)
				for _, event := range span.GetEvents() {
					c.names[id] = append(c.names[id], event.GetName())
				}
			}
		}
	}
}

// await waits for one trace that has all of the names.
func (c *traces) await(t *testing.T, what string, wanted ...string) {
	t.Helper()
	testkit.Eventually(t, what, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, names := range c.names {
			if !slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(names, name) }) {
				return true
			}
		}
		return false
	})
}

func TestOneOrderIsOneTrace(t *testing.T) {
	collected := &traces{names: map[string][]string{}}
	server := httptest.NewServer(collected)
	t.Cleanup(server.Close)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "100")
	shop := startUp(t, "WATERTIGHT_OTLP="+server.URL, "WATERTIGHT_PACKING=1s")
	buyer := newCustomer(t, shop.Shop)

	buyer.buy(t, "traced", buyer.product(t, 10002).Product.ID)
	collected.await(t, "a trace follows the order over calls, the bus and its wait to be packed",
		"gateway", "order", "catalog", "inventory", "payment", "partners", "recommendation", "notification", "shipping")

	_, err := shop.operator.SetFault(t.Context(), "catalog", api.FaultRequest{Kind: api.FaultError})
	must(t, err)
	testkit.Eventually(t, "the page is degraded", func() bool {
		return slices.Contains(buyer.product(t, 10002).Degraded, "product")
	})
	collected.await(t, "a trace shows the retry and the fallback", "gateway", "retried", "fell-back")
}
