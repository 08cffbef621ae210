package export

import (
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

var ultralyticsKeys = map[string]string{probe.Workers: "workers", probe.BatchSize: "batch"}

func asUltralytics(study *tuner.Study, _ string) (Result, error) {
	settings, notes := settingsFor(study, "Ultralytics", among(ultralyticsKeys))
	text := header(study)
	for _, s := range settings {
		text += s.key + ": " + jsonOf(overAllRanks(study, s)) + "\n"
	}
	return Result{Data: []byte(text), Notes: notes}, nil
}

// overAllRanks scales the one key that is not for each rank.
func overAllRanks(study *tuner.Study, s setting) any {
	if size, isCount := s.value.(int); isCount && s.key == ultralyticsKeys[probe.BatchSize] {
		return size * max(1, study.Ranks) * max(1, study.Nodes)
	}
	return s.value
}
