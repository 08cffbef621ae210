package export

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

var notInName = regexp.MustCompile(`\W`)

// asEnv prefixes every knob but a variable: WebDataset, for one, reads NUM_WORKERS for its own ends.
func asEnv(study *studies.Study, _ string) (Result, error) {
	result, err := byKnob(study, func(knob string, value any) ([]byte, error) {
		switch isVariable := slices.Contains(study.Variables, knob); {
		case isVariable && value == nil:
			return nil, nil
		case isVariable:
			return assignment(knob, probe.Text(value)), nil
		case value == nil:
			value = ""
		}
		return assignment("FEEDTUNE_"+strings.ToUpper(knob), probe.Text(value)), nil
	})
	for _, name := range fixedThreads(study) {
		result.Data = append(result.Data, assignment(name, study.Host.Threads[name])...)
	}
	return result, err
}

func assignment(name, value string) []byte {
	return fmt.Appendf(nil, "%s=%s\n", notInName.ReplaceAllString(name, "_"), shell.Quote(value))
}
