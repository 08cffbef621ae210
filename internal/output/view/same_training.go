package view

import (
	"fmt"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// SameTraining says in one line what the check of the answer showed. It is "" where there is nothing to say.
func SameTraining(study *studies.Study) string {
	same := study.SameTraining
	if same == nil || study.Best.Config.Same(study.Defaults) {
		return ""
	}
	if study.IsWithheld() {
		return fmt.Sprintf(
			"Same training: not shown for %s, since %s. Do not set that by hand; an export keeps your own values.",
			strings.Join(same.Withheld, " and "), oneLine(same.Reason))
	}
	if !same.Checked {
		return ""
	}
	if study.Live != nil {
		return fmt.Sprintf("Same training: each of the %d samples from feedtune's workers was validated.", same.Samples)
	}
	text := fmt.Sprintf("Same training: checked on %d samples", same.Samples)
	if same.Except != nil {
		text += ", apart from the change of " + strings.Join(same.Except, " and ")
	}
	if same.Stream && study.Best.Config[probe.Workers] != study.Defaults[probe.Workers] {
		return text + ". The order of a stream follows the worker count."
	}
	return text + "."
}
