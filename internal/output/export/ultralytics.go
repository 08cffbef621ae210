package export

import (
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

var ultralyticsKeys = map[string]string{probe.Workers: "workers", probe.BatchSize: "batch"}

func asUltralytics(study *studies.Study, _ string) (Result, error) {
	settings, notes := settingsFor(study, "Ultralytics", among(ultralyticsKeys))
	text := header(study)
	for _, s := range settings {
		text += s.key + ": " + jsonOf(overAllRanks(study, s)) + "\n"
	}
	return Result{Data: []byte(text), Notes: notes}, nil
}

// overAllRanks scales the one key that is not for each rank.
func overAllRanks(study *studies.Study, s setting) any {
	if size, isCount := s.value.(int); isCount && s.key == ultralyticsKeys[probe.BatchSize] {
		return size * max(1, study.Ranks) * max(1, study.Nodes)
	}
	return s.value
}
