package console

import (
	"strings"
	"testing"

	"github.com/watertight-shop/watertight/internal/rules"
	"github.com/watertight-shop/watertight/pkg/guard"
)

func TestFlippingASwitchChangesOneLine(t *testing.T) {
	got, err := withSwitches(string(rules.Default), switches{level: "3", ads: "live", carrier: "auto"})
	if want := strings.Replace(string(rules.Default), "  level: auto", "  level: 3", 1); err != nil || got != want {
		t.Errorf("%v, got\n%s", err, got)
	}
}

func TestForcingABreakerKeepsItsNumbers(t *testing.T) {
	const before = "dependencies:\n  gateway/ads:\n    breaker: {failures: 3} # tuned\n\n# about heat\nhot: {threshold: 5}\n"
	got, err := withBreaker(before, "gateway/ads", "open")
	if want := strings.Replace(before, "failures: 3", "failures: 3, force: open", 1); err != nil || got != want {
		t.Errorf("%v, got\n%s", err, got)
	}
}

// However a file is written, forcing one breaker either changes just that, or yields a file that is refused.
func FuzzForceBreaker(f *testing.F) {
	for _, text := range []string{
		string(rules.Default),
		`{"degrade": {"level": 2}}`,
		"degrade: {level: 2}",
		"---\ndegrade:\r\n  level: 2\r\n...\r\n",
		"  degrade: {level: 2}\n  dependencies: {}\n",
		"dependencies:\n  gateway/search: &same {timeout: 1s}\n  Gateway/Ads: *same\ndegrade: {level: 2}\n",
		"dependencies:\n  gateway/ads: &same {timeout: 1s}\n  gateway/search: *same\n",
		"dependencies:\n  gateway/ads: {breaker: closed}\n  # last words\n...\n",
	} {
		edited, err := withBreaker(text, "gateway/ads", "open")
		if _, refused := rules.Parse([]byte(edited), nil); err != nil || refused != nil {
			f.Errorf("%q became %q: %v, %v", text, edited, err, refused)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		before, err := rules.Parse([]byte(text), nil)
		if err != nil {
			return
		}
		edited, _ := withBreaker(text, "gateway/ads", "open")
		after, err := rules.Parse([]byte(edited), nil)
		if err != nil {
			return
		}
		for name, override := range after.Dependencies {
			want := before.Dependencies[name].Apply(guard.Policy{})
			if name == "gateway/ads" {
				want.Breaker.Force = guard.ForceOpen
			}
			if got := override.Apply(guard.Policy{}); got != want {
				t.Errorf("%s is %+v, want %+v, in %q", name, got, want, edited)
			}
		}
		if _, ok := after.Dependencies["gateway/ads"]; !ok || after.Degrade.Level != before.Degrade.Level || len(after.Limits) != len(before.Limits) {
			t.Errorf("%q became %q", text, edited)
		}
	})
}
