package shipping

import (
	"context"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
)

func (s *service) track(ctx context.Context, req api.TrackRequest) (api.Tracking, error) {
	ctx, cancel := context.WithTimeout(ctx, trackingTime*time.Duration(s.env.Config.Slack))
	defer cancel()
	shipment, known, err := s.store.lastKnown(ctx, req.Order)
	if err != nil {
		return api.Tracking{}, err
	}
	source, events := s.freshEvents(ctx, shipment, req.Only)
	switch {
	case source == api.FromLastKnown:
		events = known
	case len(events) > len(known):
		// The customer gets these events either way, and the next call stores them if this one cannot.
		_ = s.store.remember(ctx, req.Order, events)
	}
	s.trackings[source].Inc()
	return api.Tracking{Source: source, Carrier: shipment.Carrier, Number: shipment.Number, Events: events}, nil
}

// freshEvents asks the carrier and then the backups. If none answers, it says to serve the last known events.
// Why each failed is in its guard's metrics.
func (s *service) freshEvents(ctx context.Context, shipment api.Shipment, only api.TrackingSource) (api.TrackingSource, []api.TrackingEvent) {
	if !s.backups.protection.On() {
		only = api.FromCarrier
	}
	if only != api.FromBackup && s.awaitTurn(ctx, shipment.Carrier, "track") == nil {
		if events, err := s.carriers[shipment.Carrier].track(ctx, shipment.Number); err == nil {
			return api.FromCarrier, events
		}
	}
	if only != api.FromCarrier {
		if events, ok := s.backups.track(ctx, shipment); ok {
			return api.FromBackup, events
		}
	}
	return api.FromLastKnown, nil
}
