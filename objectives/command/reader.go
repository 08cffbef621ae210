package command

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// A reader turns one run's output into reports.
type reader struct {
	options  Options
	recorder *probe.Recorder

	last    probe.Batch
	figures []float64
	firstAt time.Duration
}

// A program that keeps printing its rate is stopped after this many figures, and this long.
const enoughFigures, enoughTime = 5, 3 * time.Second

func (r *reader) read(l line) (more bool, err error) {
	if r.options.RateRegex != nil {
		return r.readFigure(l), nil
	}
	if r.options.Samples > 0 || !strings.HasPrefix(l.text, linePrefix) {
		return true, nil
	}
	batch, err := parseLine(l.text, l.at, r.last.End)
	if err != nil {
		return false, &probe.Failure{Code: probe.Crashed, Message: err.Error(), Remedy: lineRemedy}
	}
	r.last = batch
	return r.recorder.Batch(batch), nil
}

func (r *reader) readFigure(l line) (more bool) {
	groups := r.options.RateRegex.FindStringSubmatch(l.text)
	if groups == nil {
		return true
	}
	figure, err := strconv.ParseFloat(strings.ReplaceAll(groups[min(1, len(groups)-1)], ",", ""), 64)
	if err != nil || !(figure > 0) || math.IsInf(figure, 0) {
		return true
	}
	if r.figures = append(r.figures, figure); len(r.figures) == 1 {
		r.firstAt = l.at
	}
	if len(r.figures) < enoughFigures || l.at-r.firstAt < enoughTime {
		return true
	}
	r.recorder.Result(figure)
	return false
}

// finish handles a run that ended by itself. It returns a remedy if that gave no rate.
func (r *reader) finish(took time.Duration) (remedy string) {
	switch {
	case r.options.Samples > 0:
		r.recorder.Result(float64(r.options.Samples) / took.Seconds())
	case len(r.figures) > 0:
		r.recorder.Result(r.figures[len(r.figures)-1])
	case r.options.RateRegex != nil:
		return "No line of its output has a number above 0 in the first group of --rate-regex; check the pattern."
	case r.last.End == 0:
		return lineRemedy + " Or use --rate-regex to read its own figure, or --samples N to time whole runs."
	}
	return ""
}

const (
	linePrefix = "feedtune samples="
	lineRemedy = "Have it print and flush a line for each batch: `feedtune samples=32`, optionally with time=SECONDS " +
		"and wait=SECONDS."
)

// parseLine reads "feedtune samples=N [time=SECONDS] [wait=SECONDS]". Without a
// time the batch ended when the line arrived, and without a wait all the time
// since the last batch was waiting.
func parseLine(text string, arrived, lastEnd time.Duration) (probe.Batch, error) {
	batch := probe.Batch{End: arrived, Wait: math.MaxInt64}
	for field := range strings.FieldsSeq(strings.TrimPrefix(text, "feedtune")) {
		key, value, _ := strings.Cut(field, "=")
		number, err := strconv.ParseFloat(value, 64)
		if err != nil || !(number >= 0 && number < 1e9) {
			return batch, fmt.Errorf("cannot read %.80q in the program's output", text)
		}
		switch seconds := time.Duration(number * float64(time.Second)); key {
		case "samples":
			batch.Samples = int(number)
		case "time":
			batch.End = seconds
		case "wait":
			batch.Wait = seconds
		}
	}
	batch.End = max(batch.End, lastEnd+1)
	batch.Wait = min(batch.Wait, batch.End-lastEnd)
	return batch, nil
}
