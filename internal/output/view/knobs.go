package view

import (
	"fmt"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// visibleGain is what one short probe can tell from none.
const visibleGain = 1.1

// Knobs says what each changed knob gives, what the extra ones do, and which others would gain more.
func Knobs(study *studies.Study) (text string) {
	var parts []string
	for _, c := range study.Contributions {
		gain := fmt.Sprintf("%.1fx", c.Gain)
		if c.Gain == 0 {
			gain = "not measured"
		} else if c.Gain < visibleGain {
			gain = "little"
		}
		parts = append(parts, c.Knob+" "+gain)
	}
	if parts != nil {
		text = "The gain of each change, with the others in place: " + oneLine(strings.Join(parts, ", ")) + ".\n"
	}
	for _, knob := range study.ChangedKnobs() {
		if extra := probe.TraitsOf(knob).Extra; extra != nil {
			text += fmt.Sprintf("%s: %s.\n", probe.Config{knob: study.Best.Config[knob]}, extra.Effect)
		}
	}
	for _, s := range study.Suggestions {
		flag, price := "in_order=true,false", "It changes the order of the batches"
		if s.Knob == probe.FetchThreads {
			flag, price = fmt.Sprintf("%s=1..%d", s.Knob, max(32, s.Config.Int(s.Knob))),
				"It needs a dataset that is safe in threads, and makes random draws unrepeatable"
		}
		text += fmt.Sprintf("About %.1fx more is possible if %s: one probe of %s gave %s samples/s. %s; to search "+
			"it, tune again with --param %s\n",
			s.Gain, probe.TraitsOf(s.Knob).Extra.Effect, oneLine(s.Config.String()), Rate(s.Rate), price, flag)
	}
	return text
}
