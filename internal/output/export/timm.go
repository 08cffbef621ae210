package export

import (
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

var timmKeys = map[string]string{
	probe.Workers: "--workers", probe.BatchSize: "--batch-size", probe.PinMemory: "--pin-mem",
}

func asTimm(study *studies.Study, _ string) (Result, error) {
	settings, notes := settingsFor(study, "timm's train.py", among(timmKeys))
	var words []string
	for _, s := range settings {
		if !probe.TraitsOf(s.knob).Switch {
			words = append(words, s.key, jsonOf(s.value))
		} else if s.value == true {
			words = append(words, s.key)
		}
	}
	if study.Best.Config.InProcess() {
		notes = append(notes, "timm's create_loader asks for persistent workers by default, which PyTorch rejects "+
			"with 0 workers; if it fails, use --workers 1")
	}
	return Result{Data: []byte(strings.Join(words, " ") + "\n"), Notes: notes}, nil
}
