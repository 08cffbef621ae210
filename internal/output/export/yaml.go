package export

import (
	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/internal/studies"
)

func asYAML(study *studies.Study, _ string) (Result, error) {
	return byKnob(study, func(knob string, value any) ([]byte, error) {
		if number, isFloat := value.(float64); isFloat {
			value = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!float", Value: decimal(number)}
		}
		return yaml.Marshal(map[string]any{knob: value})
	})
}
