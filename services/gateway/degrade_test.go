package gateway

import (
	"fmt"
	"testing"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
)

func TestEachLevelAndSwitchTurnsOffWhatItShould(t *testing.T) {
	s := newShop(t)
	customer := s.guest()
	look := func() string {
		p := s.page(10001)
		return fmt.Sprint(p.Degraded, len(p.Ads), len(p.Reviews),
			s.do("POST /products/10001/reviews", `{"rating":5}`, customer).status,
			s.do("POST /orders/1/cancel", "", customer).status,
			s.do("PUT /orders/1/address", `{"address":"2 Quay"}`, customer).status,
			s.order(customer, 10001).status)
	}
	for _, c := range []struct{ degrade, want string }{
		{"level: 0", "[] 1 1 201 200 200 201"},
		{"level: 0, ads: fixed", "[ads] 2 1 201 200 200 201"},
		{"level: 0, ads: none", "[ads] 0 1 201 200 200 201"},
		{"level: 0, disabled: [reviews, cancel-order]", "[reviews] 1 0 201 503 200 201"},
		{"level: 1", "[ads recommendations] 2 1 201 200 200 201"},
		{"level: 2", "[ads recommendations reviews] 0 0 201 200 200 201"},
		{"level: 3", "[ads recommendations reviews] 0 0 503 503 503 201"},
	} {
		s.SetRules("degrade: {" + c.degrade + "}")
		want(t, c.degrade, look(), c.want)
	}
	want(t, "the figure", s.gateway.Figure("degradation_level"), "3")
	s.Fault("gateway.degradation", api.FaultOff)
	want(t, "switched off", look(), "[] 1 1 201 200 200 201")
}

// levels steps a ladder through the pressures, and returns the level after each as a digit.
func levels(steps int, pressure func(step int, level int32) float64) (digits string) {
	var l ladder
	now := time.Now()
	for step := range steps {
		now = now.Add(levelEvery)
		l.step(now, pressure(step, l.auto.Load()))
		digits += fmt.Sprint(l.auto.Load())
	}
	return digits
}

func TestTheLevelClimbsStepByStepAndComesDownAfterCalm(t *testing.T) {
	pressures := []float64{0.1, 1, 1, 1, 0.5, 0.3, 0.3, 0.3, 0.3, 0, 0, 0, 0, 0}
	want(t, "levels", levels(len(pressures), func(step int, _ int32) float64 { return pressures[step] }), "01233333222200")
}

func TestTheLevelDoesNotFlapWhenDegradingRelievesThePressure(t *testing.T) {
	digits := levels(600, func(_ int, level int32) float64 {
		if level == 0 {
			return 0.3
		}
		return 0
	})
	changes := 0
	for i := 1; i < len(digits); i++ {
		if digits[i] != digits[i-1] {
			changes++
		}
	}
	// It tries level 0 after 2, 4, 8, 16 and 32 s, and then once a minute.
	want(t, "changes in five minutes", changes, "16")
}
