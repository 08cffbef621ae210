package export

import (
	"fmt"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

func asTorch(study *studies.Study, _ string) (Result, error) {
	config := study.Best.Config
	arguments := probe.Config{}
	var notes []string
	for _, knob := range config.Names() {
		switch traits := probe.TraitsOf(knob); {
		case traits.Argument == "":
			notes = append(notes,
				fmt.Sprintf("%s is no argument of DataLoader; set it where you build the dataset",
					probe.Config{knob: config[knob]}))
		case !traits.NeedsWorkers || !config.InProcess():
			arguments[traits.Argument] = config[knob]
		}
	}
	result, err := jsonObject(arguments)
	result.Notes = notes
	return result, err
}
