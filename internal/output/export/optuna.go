package export

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// The numbers of Optuna's journal.
const createStudy, createTrial, maximize = 0, 4, 2

var optunaStates = map[string]int{studies.Complete: 1, studies.Pruned: 2, studies.Failed: 3}

func asOptuna(study *studies.Study, _ string) (Result, error) {
	lines := []map[string]any{{"op_code": createStudy, "study_name": study.Name, "directions": []int{maximize}}}
	at := func(seconds float64) string {
		return study.Created.Add(time.Duration(seconds * float64(time.Second))).Format("2006-01-02T15:04:05.000000")
	}
	distributions, internal := map[string]string{}, map[string]func(any) any{}
	for _, knob := range study.KnobNames() {
		distributions[knob], internal[knob] = distributionOf(study, knob)
	}
	for _, trial := range study.Trials {
		params := map[string]any{}
		for knob, encode := range internal {
			params[knob] = encode(trial.Config.Value(knob))
		}
		line := map[string]any{
			"op_code": createTrial, "study_id": 0, "state": optunaStates[trial.State], "params": params,
			"distributions":  distributions,
			"datetime_start": at(trial.EndSeconds - trial.Seconds), "datetime_complete": at(trial.EndSeconds),
			"user_attrs": map[string]any{
				"phase": trial.Phase, "failure": trial.Failure, "over_limit": trial.OverLimit, "wrong": trial.Wrong,
				"first_batch_seconds": trial.FirstBatchSeconds,
			},
		}
		if trial.Rate > 0 {
			line["value"] = trial.Rate
		}
		if trial.State == studies.Complete && trial.Troubled() { // or Optuna would call it the best
			line["state"] = optunaStates[studies.Pruned]
		}
		lines = append(lines, line)
	}
	var data bytes.Buffer
	for _, line := range lines {
		line["worker_id"] = "feedtune"
		if err := json.NewEncoder(&data).Encode(line); err != nil {
			return Result{}, err
		}
	}
	return Result{Data: data.Bytes()}, nil
}

// distributionOf covers the baseline and an audit too, which may lie outside the space.
// Optuna stores a whole number as it is, and any other value as its place among the choices.
func distributionOf(study *studies.Study, knob string) (distribution string, internal func(any) any) {
	var values probe.Values
	for _, k := range study.Space {
		if k.Name == knob {
			values = slices.Clone(k.Values)
		}
	}
	for _, trial := range study.Trials {
		if !slices.Contains(values, trial.Config.Value(knob)) {
			values = append(values, trial.Config.Value(knob))
		}
	}
	var numbers []int
	for _, value := range values {
		if n, isWhole := value.(int); isWhole {
			numbers = append(numbers, n)
		}
	}
	if len(numbers) == len(values) {
		const form = `{"name": "IntDistribution", "attributes": {"low": %d, "high": %d, "step": 1, "log": false}}`
		return fmt.Sprintf(form, slices.Min(numbers), slices.Max(numbers)), func(value any) any { return value }
	}
	choices, _ := json.Marshal(values) // they came from JSON
	return fmt.Sprintf(`{"name": "CategoricalDistribution", "attributes": {"choices": %s}}`, choices),
		func(value any) any { return slices.Index(values, value) }
}
