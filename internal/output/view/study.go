package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// Study returns a short table, one line that says how much faster, and the warnings.
func Study(study *studies.Study) string {
	if study.Live != nil {
		return liveStudy(study)
	}
	if study.Fed != nil {
		return Verdict(study) + "\n" + soakLine(study.Soak) + SlowestNode(study.SlowestNode) +
			WholeJob(study.WholeJob) + warningLines(study.Warnings)
	}
	text := strings.TrimLeft(cmp.Or(Action(study), withoutGain(study))+"\n\n", "\n")
	text += fmt.Sprintf("Study %s: %s, %d trials in %s",
		oneLine(study.Name), oneLine(study.Target), len(study.Trials), duration(study.Seconds))
	if study.Traffic.Requests > 0 {
		text += ", " + traffic(study.Traffic)
	}
	if !study.Finished {
		text += ", unfinished"
	}
	text += "\n\n"
	if study.Best == nil {
		return text + "It has no answer yet.\n" + warningLines(study.Warnings)
	}
	if hasWarning(study, advice.BaselineFailed) {
		text += strings.TrimPrefix(Failures(study), "\n") + "\n"
	}
	verdict := strings.TrimSpace(Verdict(study) + "\n" + SameTraining(study))
	if study.WholeJob != nil && len(study.WholeJob.OtherLoaders) > 0 {
		verdict = "For the training loader: " + verdict
	}
	return text + summaries([]string{"best", "baseline"}, study.Best, study.Baseline) + "\n" + verdict + "\n" +
		Knobs(study) + Cache(study) + soakLine(study.Soak) + Diagnosis(study.Diagnosis) +
		SlowestNode(study.SlowestNode) + WholeJob(study.WholeJob) + warningLines(study.Warnings)
}

// Probe returns the table of one configuration, and its warnings.
func Probe(summary probe.Summary, warnings []probe.Warning) string {
	return summaries(nil, &summary) + warningLines(warnings)
}

// noticeableShare of a limit earns a resource its row.
const noticeableShare = 0.05

func summaries(titles []string, columns ...*probe.Summary) string {
	return Table(SummaryRows(titles, columns...))
}

// SummaryRows has a column for each summary, and leaves out the rows that none of them fills.
func SummaryRows(titles []string, columns ...*probe.Summary) [][]string {
	columns = slices.DeleteFunc(columns, func(s *probe.Summary) bool { return s == nil })
	var rows [][]string
	if titles != nil {
		rows = append(rows, append([]string{""}, titles[:len(columns)]...))
	}
	add := func(label string, cell func(*probe.Summary) string) {
		row := []string{label}
		for _, summary := range columns {
			row = append(row, cell(summary))
		}
		if strings.Join(row[1:], "") != "" {
			rows = append(rows, row)
		}
	}
	when := func(known bool, text string) string {
		if known {
			return text
		}
		return ""
	}
	for _, knob := range columns[0].Config.Names() {
		add(knob, func(s *probe.Summary) string {
			if s.Config.IsIdle(knob) {
				return "-"
			}
			return probe.FormatValue(knob, s.Config.Value(knob))
		})
	}
	add("samples/s", func(s *probe.Summary) string { return Rate(s.Rate) })
	add("95% interval", func(s *probe.Summary) string { return interval(s.Low, s.High) })
	add("while filling", func(s *probe.Summary) string { return when(s.FillingRate > 0, Rate(s.FillingRate)) })
	add("step busy", func(s *probe.Summary) string {
		return when(s.WaitShare < 0.995, fmt.Sprintf("%.0f%%", 100*(1-s.WaitShare)))
	})
	add("factory", func(s *probe.Summary) string { return when(s.FactorySeconds >= 0.1, duration(s.FactorySeconds)) })
	add("first batch", func(s *probe.Summary) string {
		return when(s.FirstBatchSeconds > 0, duration(s.FirstBatchSeconds))
	})
	add("longest stall", func(s *probe.Summary) string {
		return when(s.Traffic.Requests > 0 || s.LongestStallSeconds > 1, duration(s.LongestStallSeconds))
	})
	add("a probe's traffic", func(s *probe.Summary) string {
		n := int64(s.Probes)
		return when(s.Traffic.Requests > 0,
			traffic(probe.Traffic{
				Requests: s.Traffic.Requests / n, Retries: (s.Traffic.Retries + n - 1) / n, Bytes: s.Traffic.Bytes / n,
			}))
	})
	add("one epoch", func(s *probe.Summary) string { return when(s.EpochSeconds > 0, duration(s.EpochSeconds)) })
	for _, resource := range host.AllResources() {
		add(resource.Label(), func(s *probe.Summary) string {
			use := s.Resources.Of(resource)
			if resource != host.Memory && use.Share() < noticeableShare {
				return ""
			}
			return when(use.Used > 0, fmt.Sprintf("%s (%.0f%%)", resource.Format(use.Used), 100*use.Share()))
		})
	}
	add("page cache", func(s *probe.Summary) string { return s.Cache })
	return rows
}

// Verdict says in one line how the answer compares with the baseline. The study must have one.
func Verdict(study *studies.Study) string {
	gain := study.Gain
	keepsBaseline := study.Best.Config.Same(study.Defaults)
	switch {
	case study.Live != nil:
		return LiveVerdict(study)
	case study.Fed != nil:
		return fedVerdict(study)
	case study.Best.Config.InProcess() && hasWarning(study, probe.WorkerStart):
		return "Workers could not start, so this is only the best without them. Fix that and tune again."
	case hasWarning(study, advice.BaselineFailed):
		return "Your present settings fail. These run, and keep the limits."
	case hasWarning(study, equivalence.DuplicateSamples) && study.Best.Config.Int(probe.Workers) <= 1:
		return "Several workers would repeat each other's samples, so this is only the best with one. Fix that and " +
			"tune again."
	case study.Trials[0].Wrong != "" && study.Trials[0].Wrong != equivalence.TooFewShards:
		return "Your present settings spoil the data, as the warning explains. These are the best that do not. Fix " +
			"that and tune again."
	case keepsBaseline && slices.ContainsFunc(study.Trials, func(t studies.Trial) bool {
		return t.Wrong != "" && t.Rate > abtest.LikelyGain*study.Best.High
	}):
		return "Keep your present settings: faster ones would change the training, as the warning explains."
	case keepsBaseline && study.Finished && study.BudgetNeeded > 0:
		return "Cannot tell yet whether there is a gain: the probes were too noisy." + budgetAdvice(study)
	case keepsBaseline && study.Finished && Cache(study) != "":
		return "No other settings of the loader are faster."
	case keepsBaseline && study.Finished:
		return "No gain found: keep your present settings."
	case keepsBaseline || study.Baseline == nil:
		return "No gain found so far." + budgetAdvice(study)
	case gain == nil:
		return fmt.Sprintf("About %s the baseline's rate, not confirmed.",
			times(study.Best.Rate/study.Baseline.Rate)) + budgetAdvice(study)
	case studies.IsTooWide(gain.Low, gain.High) && study.GainConfirmed:
		return fmt.Sprintf("Faster than the baseline (%s), but it cannot tell yet by how much.", gainInterval(*gain)) +
			budgetAdvice(study)
	case studies.IsTooWide(gain.Low, gain.High):
		return "Cannot tell yet whether these settings are faster: the probes were too noisy." + budgetAdvice(study)
	}
	interval := gainInterval(*gain)
	switch {
	case study.Goal == studies.GoalCheapest:
		return fmt.Sprintf("The cheapest settings found keep the step %.0f%% busy, at %s the baseline's rate (%s).",
			100*(1-study.Best.WaitShare), times(gain.Ratio), interval)
	case study.GainConfirmed:
		return fmt.Sprintf("%s faster than the baseline (%s). The tuning pays for itself after %s of the job.",
			times(gain.Ratio), interval, duration(study.PaybackSeconds))
	case gain.Ratio >= abtest.LikelyGain:
		return fmt.Sprintf("No gain confirmed: the best ran at %s the baseline's rate, but the probes were "+
			"noisy (%s).", times(gain.Ratio), interval)
	case !study.BaselineAllowed():
		return fmt.Sprintf("No gain found: the best inside the given ranges and the limits runs at %s the baseline's "+
			"rate (%s).", times(gain.Ratio), interval)
	}
	return fmt.Sprintf("No gain found, but these settings do as well with less CPU or memory (%s).", interval)
}

func traffic(t probe.Traffic) string {
	text := fmt.Sprintf("%s requests for %s", humanize.Comma(t.Requests), humanize.IBytes(uint64(t.Bytes)))
	if t.Retries > 0 {
		text += fmt.Sprintf(" (%d retried)", t.Retries)
	}
	return text
}

func hasWarning(study *studies.Study, code string) bool {
	return slices.ContainsFunc(study.Warnings, func(w probe.Warning) bool { return w.Code == code })
}

func soakLine(soak *probe.Soak) string {
	if soak == nil {
		return ""
	}
	line := "Soaked for " + duration(soak.Seconds)
	if min(soak.EarlyRate, soak.LateRate) == 0 {
		return line + ", which is too few batches to show a trend.\n"
	}
	line += fmt.Sprintf(": %s samples/s early and %s late", Rate(soak.EarlyRate), Rate(soak.LateRate))
	if len(soak.Growing) == 0 {
		line += ", and nothing kept growing"
	}
	return line + ".\n"
}

func times(ratio float64) string {
	if ratio < 10 {
		return fmt.Sprintf("%.2fx", ratio)
	}
	return fmt.Sprintf("%.1fx", ratio)
}

// Trials returns a table of every trial.
func Trials(study *studies.Study) string {
	knobs := study.KnobNames()
	rows := [][]string{
		slices.Concat([]string{"trial", "phase"}, knobs, []string{"samples/s", "first batch", "memory", "state"}),
	}
	for i, trial := range study.Trials {
		row := []string{strconv.Itoa(i + 1), trial.Phase}
		for _, knob := range knobs {
			row = append(row, probe.FormatValue(knob, trial.Config.Value(knob)))
		}
		if trial.Rate > 0 {
			row = append(row, Rate(trial.Rate), duration(trial.FirstBatchSeconds))
		} else {
			row = append(row, "-", "-")
		}
		memory := "-"
		if used := trial.Resources.Memory.Used; used > 0 {
			memory = host.Memory.Format(used)
		}
		rows = append(rows, append(row, memory, stateOf(trial)))
	}
	return Table(rows) + Failures(study)
}

// Failures returns the first traceback of each kind of failure.
func Failures(study *studies.Study) string {
	var text strings.Builder
	shown := map[string]bool{}
	for i, trial := range study.Trials {
		if trial.Error == nil || shown[trial.Error.Code] {
			continue
		}
		shown[trial.Error.Code] = true
		fmt.Fprintf(&text, "\nTrial %d (%s) failed with %s:\n", i+1, trial.Config, trial.Error.Code)
		for line := range strings.Lines(trial.Error.Error()) {
			fmt.Fprintln(&text, strings.TrimRight("    "+oneLine(line), " "))
		}
	}
	return text.String()
}

func stateOf(trial studies.Trial) string {
	switch {
	case trial.Failure != nil:
		return trial.State + ": " + *trial.Failure
	case len(trial.OverLimit) > 0:
		return "over limit: " + strings.Join(trial.OverLimit, ", ")
	case trial.Wrong != "":
		return trial.Wrong
	case trial.Disturbed:
		return "disturbed"
	}
	return trial.State
}
