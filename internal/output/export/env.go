package export

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

var notInName = regexp.MustCompile(`\W`)

// asEnv prefixes every knob: WebDataset, for one, reads NUM_WORKERS for its own ends.
func asEnv(study *tuner.Study, _ string) (Result, error) {
	result, err := byKnob(study, func(knob string, value any) ([]byte, error) {
		if value == nil {
			value = ""
		}
		return assignment("FEEDTUNE_"+strings.ToUpper(knob), probe.Text(value)), nil
	})
	for _, name := range slices.Sorted(maps.Keys(study.Host.Threads)) {
		result.Data = append(result.Data, assignment(name, study.Host.Threads[name])...)
	}
	return result, err
}

func assignment(name, value string) []byte {
	return fmt.Appendf(nil, "%s=%s\n", notInName.ReplaceAllString(name, "_"), shell.Quote(value))
}
