package view

import (
	"fmt"
	"strings"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/studies"
)

// Diagnosis returns the costliest line, the verdict with its remedies, and where the time goes.
func Diagnosis(d *studies.Diagnosis) string {
	if d == nil {
		return ""
	}
	lines := []string{d.Message}
	hasCostlyLine := len(d.Lines) > 0 && d.Lines[0].Gain >= abtest.LikelyGain && d.Bottleneck != advice.BoundByStep
	if hasCostlyLine {
		lines = []string{costliestLine(d.Lines[0]), d.Message}
	}
	if d.Weak != "" {
		lines = append(lines, "The evidence is weak: "+d.Weak+".")
	}
	if r := d.SlowRank; r != nil {
		lines = append(lines, fmt.Sprintf("Rank %d is the slow one: it waits for data %.0f%% of the time, and the "+
			"next %.0f%%.", r.Rank, 100*r.WaitShare, 100*r.NextWaitShare))
	}
	for _, waste := range d.Waste {
		lines = append(lines, waste.Message)
	}
	if d.WorkersRuledOut != "" {
		lines = append(lines, "Workers cannot be added, since "+d.WorkersRuledOut+".")
	}
	if d.CacheRuledOut != "" && d.CacheRuledOut != d.WorkersRuledOut {
		lines = append(lines, "Whole samples cannot be cached, since "+d.CacheRuledOut+".")
	}
	var parts, others []string
	for _, part := range d.TimeSplit() {
		parts = append(parts, fmt.Sprintf("%s %.0f%%", part.Name, 100*part.Share))
	}
	if parts != nil && d.Bottleneck != advice.BoundByStep {
		lines = append(lines, "The job's time: "+strings.Join(parts, ", ")+".")
	}
	for _, line := range d.Lines[min(1, len(d.Lines)):] {
		others = append(others, fmt.Sprintf("%s %.0f%% (%.1fx without it)", line.Where, 100*line.Share, line.Gain))
	}
	if others != nil && hasCostlyLine {
		lines = append(lines, "The next costliest lines: "+strings.Join(others, ", ")+".")
	}
	for i := range lines {
		lines[i] = oneLine(lines[i]) + "\n"
	}
	return strings.Join(lines, "")
}

func costliestLine(line studies.CostlyLine) string {
	text := fmt.Sprintf("%.0f%% of loading is %s", 100*line.Share, line.Where)
	if line.Source != "" {
		text += ", `" + line.Source + "`"
	}
	text += map[string]string{
		advice.SameFile:      ", which reads the same file for every sample",
		advice.ExcessReading: ", which reads far more than a sample holds",
	}[line.Waste]
	return text + fmt.Sprintf(". Without that line the job would be about %.1fx as fast.", line.Gain)
}

// LiveDiagnosis begins with the wait. It is "" for a job that was tuned and waits no more.
func LiveDiagnosis(study *studies.Study) string {
	d := study.Diagnosis
	if d == nil || d.Bottleneck == advice.BoundByStep && !study.Live.IsWatched {
		return ""
	}
	text := fmt.Sprintf("The step waits for data %.0f%% of the time. ", 100*d.Split["waiting"])
	if d.Loader != "" {
		text = fmt.Sprintf("The longest wait is for %s, whose loop waits %.0f%% of its time. ", oneLine(d.Loader),
			100*d.Split["waiting"])
	}
	return text + Diagnosis(d)
}
