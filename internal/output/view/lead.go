package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// tooNoisy stands for an interval that is too wide to be a result.
const tooNoisy = "cannot tell yet"

// interval writes one of rates.
func interval(low, high float64) string {
	if studies.IsTooWide(low, high) {
		return tooNoisy
	}
	return Rate(low) + " to " + Rate(high)
}

// gainInterval gives only the lower end of one that is too wide.
func gainInterval(gain abtest.Gain) string {
	if studies.IsTooWide(gain.Low, gain.High) {
		return "at least " + times(gain.Low) + ", with 95% confidence"
	}
	return fmt.Sprintf("95%% interval %s to %s", times(gain.Low), times(gain.High))
}

func budget(seconds float64) string {
	text := (time.Duration(seconds) * time.Second).String()
	if strings.HasSuffix(text, "m0s") {
		return strings.TrimSuffix(text, "0s")
	}
	return text
}

// Action says what to change and what that saves, where a gain is confirmed or a live run has made it. Otherwise it is
// "".
func Action(study *studies.Study) string {
	if study.Live != nil && !study.Best.Config.Same(study.Defaults) {
		return oneLine(fmt.Sprintf("Go on with %s, which the next live run starts with.", study.Best.Config))
	}
	if !study.GainConfirmed || study.IsWithheld() {
		if Cache(study) == "" {
			return ""
		}
		return fmt.Sprintf("Start the job with `feedtune run`: with its cache, each epoch after the first is about %s "+
			"as fast.", times(study.Cache.Gain.Ratio))
	}
	var changes []string
	for _, knob := range study.ChangedKnobs() {
		changes = append(changes,
			fmt.Sprintf("%s from %s to %s", knob, probe.FormatValue(knob, study.Defaults.Value(knob)),
				probe.FormatValue(knob, study.Best.Config[knob])))
	}
	text := fmt.Sprintf("Change %s: about %s as fast", strings.Join(changes, ", "), times(study.Gain.Ratio))
	if saved := study.Baseline.EpochSeconds - study.Best.EpochSeconds; saved > 0 && study.Best.EpochSeconds > 0 {
		text += fmt.Sprintf(", which saves %s in each epoch", duration(saved))
	}
	if Cache(study) != "" {
		text += fmt.Sprintf(". With the cache of `feedtune run`, each epoch after the first is about %s as fast",
			times(study.Gain.Ratio*study.Cache.Gain.Ratio))
	}
	return oneLine(text) + "."
}

// withoutGain says what to do after a study that has confirmed none, or is "".
func withoutGain(study *studies.Study) string {
	switch {
	case study.Best == nil:
		return ""
	case study.BudgetNeeded > 0:
		return fmt.Sprintf("Tune again with --budget %s: this study was too short or too noisy to settle it.",
			budget(study.BudgetNeeded))
	case study.Best.Config.Same(study.Defaults) || study.IsWithheld():
	case study.Baseline == nil || !study.BaselineAllowed() || study.IsAsFastAndSmaller() ||
		study.Goal == studies.GoalCheapest:
		return oneLine(fmt.Sprintf("Use %s.", study.Best.Config))
	}
	return "Keep your present settings."
}

func fedVerdict(study *studies.Study) string {
	text := fmt.Sprintf("Your loader already keeps the step fed: it waits %.1f%% of the time. Nothing to change. (%s)",
		100*study.Fed.WaitShare, duration(study.Seconds))
	if study.Fed.WaitShare > 2*probe.FedShare {
		text += "\nThat wait is not for loading: it is the time that a ready batch takes to reach the loop, or an " +
			"epoch to start."
	}
	if enough := study.Fed.EnoughWorkers; enough > 0 {
		text += fmt.Sprintf("\nAbout %d of its %d workers would feed it too; --goal cheapest searches for the least "+
			"that do.", enough, study.Defaults.Int(probe.Workers))
	}
	return text
}

// budgetAdvice is "" for a study that can tell.
func budgetAdvice(study *studies.Study) string {
	if study.BudgetNeeded == 0 {
		return ""
	}
	return fmt.Sprintf(" A study with --budget %s should tell.", budget(study.BudgetNeeded))
}
