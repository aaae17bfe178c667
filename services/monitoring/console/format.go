package console

import (
	"fmt"
	"html/template"
	"math"
	"strconv"
	"time"
)

var formats = template.FuncMap{
	"number":  number,
	"percent": percent,
	"clock":   func(t time.Time) string { return t.Local().Format(time.TimeOnly) },
	"left":    func(t time.Time) time.Duration { return max(0, time.Until(t)).Round(time.Second) },
	"scale":   func(share, whole float64) string { return fmt.Sprintf("%.1f", share*whole) },
	"list":    func(items ...string) []string { return items },
}

// number keeps about as many digits as can be read while they change.
func number(x float64) string {
	switch {
	case math.IsNaN(x):
		return "–"
	case x >= 10_000:
		return fmt.Sprintf("%.0fk", x/1000)
	case x >= 10:
		return fmt.Sprintf("%.0f", x)
	case x > 0 && x < 0.05:
		return "<0.1"
	}
	return strconv.FormatFloat(math.Round(max(0, x)*10)/10, 'f', -1, 64)
}

func percent(share float64) string { return number(100*min(1, share)) + "%" }

func milliseconds(ms float64) string {
	if ms >= 1000 {
		return number(ms/1000) + " s"
	}
	return number(ms) + " ms"
}
