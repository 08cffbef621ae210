package view

import (
	"fmt"
	"strings"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// SameTraining says in one line what the check of the answer showed. It is "" where there is nothing to say.
func SameTraining(study *tuner.Study) string {
	same := study.SameTraining
	if same == nil || study.Best.Config.Same(study.Defaults) {
		return ""
	}
	if !same.Checked {
		return fmt.Sprintf("Same training: not checked, since %s. `feedtune check` takes more time for it.", oneLine(same.Reason))
	}
	if study.Live != nil {
		return fmt.Sprintf("Same training: each of the %d samples from feedtune's workers was validated.", same.Samples)
	}
	text := fmt.Sprintf("Same training: checked on %d samples", same.Samples)
	if same.Except != nil {
		text += ", apart from the change of " + strings.Join(same.Except, " and ")
	}
	if same.Reason != "" {
		text += ", though not with this many workers, since " + oneLine(same.Reason)
	}
	if same.Stream && study.Best.Config[probe.Workers] != study.Defaults[probe.Workers] {
		return text + ". The stream gives the same set of samples, in an order that follows the worker count."
	}
	return text + "."
}
