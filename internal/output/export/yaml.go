package export

import (
	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/tuner"
)

func asYAML(study *tuner.Study, _ string) (Result, error) {
	return byKnob(study, func(knob string, value any) ([]byte, error) {
		if number, isFloat := value.(float64); isFloat {
			value = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!float", Value: decimal(number)}
		}
		return yaml.Marshal(map[string]any{knob: value})
	})
}
