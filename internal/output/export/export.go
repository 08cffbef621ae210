// Package export writes a study's answer in the formats that jobs read. Each format is one file.
package export

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// A Result is an exported file, and what its user should be told.
type Result struct {
	Data  []byte
	Notes []string
}

// A format writes a study. at is the dotted path of its keys, or "" for the usual one.
type format func(study *studies.Study, at string) (Result, error)

var formats = map[string]format{
	"transformers": asTransformers, "lightning": asLightning, "hydra": asHydra, "mmengine": asMMEngine, "timm": asTimm,
	"ultralytics": asUltralytics,
	"python":      asPython, "csv": asCSV, "optuna": asOptuna,
	"json":  asJSON,
	"yaml":  asYAML,
	"toml":  asTOML,
	"env":   asEnv,
	"torch": asTorch,
}

// Formats returns the names of the formats.
func Formats() []string { return slices.Sorted(maps.Keys(formats)) }

// FormatOf returns the format that a file's name suggests, or "".
func FormatOf(path string) string {
	extension := strings.TrimPrefix(strings.ToLower(filepath.Ext(path)), ".")
	extension = cmp.Or(map[string]string{"yml": "yaml", "py": "python"}[extension], extension)
	if formats[extension] == nil {
		return ""
	}
	return extension
}

var dottedPath = regexp.MustCompile(`^[\pL_]\w*(\.[\pL_]\w*)*$`)

// Answer returns the study's best configuration in a format or, in two of them, all its trials.
func Answer(study *studies.Study, format, at string) (Result, error) {
	switch format = strings.ToLower(format); {
	case formats[format] == nil:
		return Result{}, fmt.Errorf("there is no format %q; choose from %s", format, strings.Join(Formats(), ", "))
	case at != "" &&
		(!slices.Contains([]string{"lightning", "hydra", "mmengine"}, format) || !dottedPath.MatchString(at)):
		return Result{}, errors.New("--at is for --into and the formats lightning, hydra and mmengine, and takes " +
			"names joined by dots, such as data.loader")
	case study.Best == nil && format != "csv" && format != "optuna":
		return Result{}, noAnswer(study)
	}
	if format == "csv" || format == "optuna" {
		return formats[format](study, at)
	}
	study, withheld := shownOnly(study)
	carried := study
	if !slices.Contains(ownFormats, format) {
		carried = withinLoader(study)
	}
	result, err := formats[format](carried, at)
	if err != nil {
		return result, err
	}
	result.Notes = slices.Concat(withheld, result.Notes, notesBeyondLoader(study, format))
	return withOtherLoaders(result, study, format)
}

// shownOnly returns the study with the answer that is safe where nothing validates it, and a note if that is another.
func shownOnly(study *studies.Study) (*studies.Study, []string) {
	same, rest, best := study.SameTraining, *study, *study.Best
	if best.Config, rest.Best = study.WithCache(best.Config), &best; !study.IsWithheld() {
		return &rest, nil
	}
	best.Config = study.WithCache(same.Config)
	return &rest, []string{withheldNote(strings.Join(same.Withheld, " and "), same.Reason)}
}

func withheldNote(what, reason string) string {
	return fmt.Sprintf(
		"%s keeps your own settings: faster ones were not shown to keep the training the same, since %s. "+
			"`feedtune run` validates each batch, and a new `feedtune tune` checks them", what, reason)
}

func noAnswer(study *studies.Study) error {
	return fmt.Errorf("the study %q has no answer to export; `feedtune show` says why", study.Name)
}

// header returns comment lines that say where the figures hold. %q keeps users' text on its line.
func header(study *studies.Study) string {
	best := study.Best
	interval := fmt.Sprintf("95%% interval %.0f to %.0f", best.Low, best.High)
	if studies.IsTooWide(best.Low, best.High) {
		interval = "a rough figure"
	}
	lines := fmt.Sprintf("# feedtune study %q: %.0f samples/s (%s) on %q\n", study.Name, best.Rate, interval,
		study.Host.String())
	if study.IsWithheld() {
		lines = fmt.Sprintf("# feedtune study %q, without the settings that were not checked\n", study.Name)
	}
	for _, name := range fixedThreads(study) {
		lines += fmt.Sprintf("# measured with %s=%q\n", name, study.Host.Threads[name])
	}
	if _, hasPrefetch := best.Config[probe.Prefetch]; hasPrefetch && best.Config.InProcess() {
		lines += "# with 0 workers, give PyTorch prefetch_factor=None\n"
	}
	return lines
}

// fixedThreads names the variables for thread pools that were set, and not searched.
func fixedThreads(study *studies.Study) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(study.Host.Threads)), func(name string) bool {
		return slices.Contains(study.Variables, name)
	})
}

// byKnob encodes one knob at a time, which keeps them in display order.
func byKnob(study *studies.Study, encode func(knob string, value any) ([]byte, error)) (Result, error) {
	data := []byte(header(study))
	for _, knob := range study.Best.Config.Names() {
		line, err := encode(knob, study.Best.Config[knob])
		if err != nil {
			return Result{}, err
		}
		data = append(data, line...)
	}
	return Result{Data: data}, nil
}
