package export

import (
	"fmt"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// loaderArguments maps knobs to DataLoader's keyword arguments.
var loaderArguments = map[string]struct {
	name         string
	needsWorkers bool
}{
	probe.Workers:             {"num_workers", false},
	probe.Prefetch:            {"prefetch_factor", true},
	probe.BatchSize:           {"batch_size", false},
	probe.PersistentWorkers:   {"persistent_workers", true},
	"multiprocessing_context": {"multiprocessing_context", true},
	"timeout":                 {"timeout", true},
	"pin_memory":              {"pin_memory", false},
	"in_order":                {"in_order", false},
	"drop_last":               {"drop_last", false},
	"shuffle":                 {"shuffle", false},
}

func asTorch(study *tuner.Study, _ string) (Result, error) {
	config := study.Best.Config
	arguments := probe.Config{}
	var notes []string
	for _, knob := range config.Names() {
		switch argument, known := loaderArguments[knob]; {
		case !known:
			notes = append(notes, fmt.Sprintf("%s is no argument of DataLoader; set it where you build the dataset", probe.Config{knob: config[knob]}))
		case !argument.needsWorkers || !config.InProcess():
			arguments[argument.name] = config[knob]
		}
	}
	result, err := jsonObject(arguments)
	result.Notes = notes
	return result, err
}
