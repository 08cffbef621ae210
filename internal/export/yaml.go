package export

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/tuner"
)

func asYAML(study *tuner.Study) (Result, error) {
	return byKnob(study, func(knob string, value any) ([]byte, error) {
		if number, isFloat := value.(float64); isFloat {
			// PyYAML reads "1e-05" as text and "1" as an integer.
			text := strconv.FormatFloat(number, 'f', -1, 64)
			if !strings.Contains(text, ".") {
				text += ".0"
			}
			value = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!float", Value: text}
		}
		return yaml.Marshal(map[string]any{knob: value})
	})
}
