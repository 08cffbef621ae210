package export

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

func asCSV(study *tuner.Study, _ string) (Result, error) {
	knobs := study.Defaults.Names()
	rows := [][]string{slices.Concat([]string{"trial", "phase", "state"}, knobs, []string{
		"samples_per_second", "first_batch_seconds", "memory_bytes", "cores", "end_seconds", "failure", "ruled_out", "message",
	})}
	for i, trial := range study.Trials {
		values := []any{i + 1, trial.Phase, trial.State}
		for _, knob := range knobs {
			values = append(values, trial.Config[knob])
		}
		failure := cmp.Or(trial.Error, &probe.Failure{})
		values = append(values, measured(trial.Rate), measured(trial.FirstBatchSeconds), measured(trial.Resources.Memory.Used), measured(trial.Cores),
			trial.EndSeconds, failure.Code, strings.TrimSpace(strings.Join(trial.OverLimit, " ")+" "+trial.Wrong), failure.Message)
		row := make([]string, len(values))
		for j, value := range values {
			row[j] = cell(value)
		}
		rows = append(rows, row)
	}
	var data bytes.Buffer
	err := csv.NewWriter(&data).WriteAll(rows)
	return Result{Data: data.Bytes()}, err
}

// measured leaves a cell empty for a zero, which stands for no measurement.
func measured[T int64 | float64](value T) any {
	if value == 0 {
		return nil
	}
	return value
}

// cell keeps a spreadsheet from running users' text as a formula.
func cell(value any) string {
	text, isText := value.(string)
	switch {
	case value == nil:
		return ""
	case !isText:
		return jsonOf(value)
	case strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0:
		return "'" + text
	}
	return text
}
