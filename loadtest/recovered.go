package loadtest

import (
	"fmt"
	"slices"

	"github.com/watertight-shop/watertight/internal/yamlfile"
	"github.com/watertight-shop/watertight/loadtest/measure"
)

func (s *Scenario) readRecovered(v yamlfile.Value) error {
	if !slices.ContainsFunc(s.Stages, func(stage Stage) bool { return stage.RandomEvery > 0 }) {
		return v.Errorf("there is nothing to recover from; expected a stage with random faults")
	}
	return s.ThresholdsInto(&s.Recovered)(v)
}

// judgeRecovery judges a condition in every lull, and reports the first in which it failed, or else the last.
func (s *Scenario) judgeRecovery(r *measure.Recording, t Threshold) Judgement {
	j := Judgement{Label: t.Label, Condition: t.Text}
	for _, lull := range s.lulls(r) {
		if j.Verdict = t.Within(r, lull); !j.Holds {
			j.Label += fmt.Sprintf(", at %v", lull.From)
			break
		}
	}
	return j
}

// lulls returns the last third of the time from each random fault to the next.
func (s *Scenario) lulls(r *measure.Recording) (lulls []measure.Span) {
	for i, stage := range r.Stages {
		every := s.Stages[i].RandomEvery
		for end := stage.From + every; every > 0 && end <= stage.To; end += every {
			lulls = append(lulls, measure.Span{From: end - every/3, To: end})
		}
	}
	return lulls
}
