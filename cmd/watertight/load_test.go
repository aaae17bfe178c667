package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/watertight-shop/watertight/loadtest"
	"github.com/watertight-shop/watertight/loadtest/drill"
)

func writeScenario(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mine.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestScenarioFilesAreCheckedWithoutAShop(t *testing.T) {
	copied := cli(t, "load", "steady", "--print").stdout
	if r := cli(t, "load", "--check", writeScenario(t, copied)); r.status != 0 || !strings.Contains(r.stdout, "ramp 10s, shoppers at 300/s") {
		t.Errorf("a copy of a built-in scenario: %+v", r)
	}
	wrong := writeScenario(t, strings.Replace(copied, "zipf", "zipff", 1))
	if r := cli(t, "load", wrong); r.status != 2 || !strings.Contains(r.stderr, "mine.yaml: line 7: traffic.shoppers.products: expected uniform") {
		t.Errorf("a wrong scenario: %+v", r)
	}
	if r := cli(t, "drill", "avalanch"); r.status != 2 || !strings.Contains(r.stderr, "avalanche") {
		t.Errorf("an unknown drill: %+v", r)
	}
}

func TestLoadAndShortDrills(t *testing.T) {
	shop := startUp(t, "WATERTIGHT_PACKING=0s")

	t.Run("ThresholdsSetTheExitStatus", func(t *testing.T) {
		file := writeScenario(t, "traffic: {few: {load: 5/s, mix: browse}}\nstages: [{hold: 1s}]\nthresholds: [product.sent = 5, product.sent = 6]")
		r := cli(t, "load", file, "--json", "--url", shop.Shop)
		var got loadtest.Result
		if err := json.Unmarshal([]byte(r.stdout), &got); err != nil || r.status != 1 || !got.Thresholds[0].Holds || got.Thresholds[1].Holds {
			t.Errorf("%v: %+v", err, r)
		}
	})

	t.Run("EveryJourneyGetsTheRepliesItExpects", func(t *testing.T) {
		file := "deadline: 1m\ntimeout: 1m\npatience: 2m\nstages: [{hold: 1s}]\nthresholds: [all.wrong-count = 0, all.failed-count = 0]\ntraffic:\n"
		for _, journey := range []string{"browse", "storefront", "list", "search", "buy", "review", "sign-in"} {
			file += "  to-" + journey + ": {load: 2/s, customers: 1, mix: " + journey + "}\n"
		}
		if r := cli(t, "load", writeScenario(t, file), "--data", shop.data); r.status != 0 {
			t.Errorf("%+v", r)
		}
	})

	for _, name := range []string{"ads-down", "carrier-down", "avalanche", "database-down"} {
		t.Run(name, func(t *testing.T) {
			page := filepath.Join(t.TempDir(), "report.html")
			r := cli(t, "drill", name, "--short", "--json", "--report", page, "--data", shop.data)
			var reports []drill.Report
			if err := json.Unmarshal([]byte(r.stdout), &reports); err != nil || r.status != 0 || !reports[0].Passed {
				t.Fatalf("%v: %+v", err, r)
			}
			if html, err := os.ReadFile(page); err != nil || !strings.Contains(string(html), "<svg") {
				t.Errorf("the report has no chart: %v", err)
			}
			if faults, err := shop.operator.Faults(t.Context()); err != nil || len(faults) > 0 {
				t.Errorf("faults left behind: %v, %v", faults, err)
			}
			if rules, err := shop.operator.Rules(t.Context()); err != nil || !strings.Contains(string(rules), "hot-product") {
				t.Errorf("the rules were not put back: %s, %v", rules, err)
			}
		})
	}
}
