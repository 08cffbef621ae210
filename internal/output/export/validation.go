package export

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// A carrier adds a validation loader's export, under a name, to the training loader's. other has no comments.
type carrier func(training, other []byte, name string) []byte

var (
	commentLine = regexp.MustCompile(`(?m)^#.*\n`)
	lineStart   = regexp.MustCompile(`(?m)^(.)`)
	knobLine    = regexp.MustCompile(`(?m)^FEEDTUNE_(.*\n)`)
)

// carriers has the formats in which a second loader has a place that harms no reader of the first.
var carriers = map[string]carrier{
	"yaml": func(training, other []byte, name string) []byte {
		return fmt.Appendf(training, "%s:\n%s", name, lineStart.ReplaceAll(other, []byte("  $1")))
	},
	"toml": func(training, other []byte, name string) []byte {
		return fmt.Appendf(training, "\n[%s]\n%s", name, other)
	},
	"json": func(training, other []byte, name string) []byte {
		var joined bytes.Buffer
		// Both are objects.
		_ = json.Indent(&joined, fmt.Appendf(bytes.TrimSuffix(training, []byte("}\n")), ",%q:%s}\n", name, other), "",
			"  ")
		return joined.Bytes()
	},
	"env": func(training, other []byte, name string) []byte {
		for _, line := range knobLine.FindAllSubmatch(other, -1) {
			training = fmt.Appendf(training, "FEEDTUNE_%s_%s", bytes.ToUpper([]byte(name)), line[1])
		}
		return training
	},
	"python": func(training, other []byte, name string) []byte { return fmt.Appendf(training, "%s_%s", name, other) },
	"mmengine": func(training, other []byte, name string) []byte {
		return append(training,
			bytes.Replace(other, []byte("train_"),
				[]byte(cmp.Or(map[string]string{"validation": "val_"}[name], "test_")), 1)...)
	},
}

// withOtherLoaders adds the settings of a script's validation loaders, or a note on how to get them.
func withOtherLoaders(result Result, study *studies.Study, format string) (Result, error) {
	name := "validation"
	for _, other := range study.OtherLoaders() {
		if other.Config == nil {
			continue
		}
		if other.Withheld != "" {
			result.Notes = append(result.Notes, withheldNote(other.Where, other.Withheld))
			continue
		}
		if carriers[format] == nil {
			note := fmt.Sprintf("these settings are for the training loader; %s has %s", other.Where, other.Config)
			if other.Study != "" {
				note += "; to export those, name the study " + shell.Quote(other.Study)
			}
			result.Notes = append(result.Notes, note)
			continue
		}
		alone, err := formats[format](&studies.Study{Best: &probe.Summary{Config: other.Config}}, "")
		if err != nil {
			return Result{}, err
		}
		result.Data = carriers[format](result.Data, commentLine.ReplaceAll(alone.Data, nil), name)
		name = "second_validation"
	}
	return result, nil
}
