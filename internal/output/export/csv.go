package export

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

func asCSV(study *studies.Study, _ string) (Result, error) {
	knobs := study.KnobNames()
	rows := [][]any{{"trial", "phase", "state"}}
	for _, knob := range knobs {
		rows[0] = append(rows[0], knob)
	}
	rows[0] = append(rows[0], "samples_per_second", "first_batch_seconds", "memory_bytes", "cores", "end_seconds",
		"failure", "ruled_out", "message")
	for i, trial := range study.Trials {
		values := []any{i + 1, trial.Phase, trial.State}
		for _, knob := range knobs {
			values = append(values, trial.Config.Value(knob))
		}
		failure := cmp.Or(trial.Error, &probe.Failure{})
		values = append(values, measured(trial.Rate), measured(trial.FirstBatchSeconds),
			measured(trial.Resources.Memory.Used), measured(trial.Cores),
			trial.EndSeconds, failure.Code, strings.TrimSpace(strings.Join(trial.OverLimit, " ")+" "+trial.Wrong),
			failure.Message)
		rows = append(rows, values)
	}
	data, err := csvOf(rows)
	return Result{Data: data}, err
}

func csvOf(rows [][]any) ([]byte, error) {
	texts := make([][]string, len(rows))
	for i, row := range rows {
		for _, value := range row {
			texts[i] = append(texts[i], cell(value))
		}
	}
	var data bytes.Buffer
	err := csv.NewWriter(&data).WriteAll(texts)
	return data.Bytes(), err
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
