package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/output/inplace"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// otherNames are what people also call the knobs, after the names of DataLoader and the trainers.
var otherNames = map[string][]string{
	probe.Workers:   {"n_workers", "workers_per_gpu"},
	probe.BatchSize: {"train_batch_size", "samples_per_gpu"},
	probe.PinMemory: {"pin_mem"},
}

// Into sets the answer in the user's own file, under the keys that it has at a dotted
// path. It returns the new text, and adds no key: the user's code might reject one.
func Into(study *studies.Study, name string, text []byte, at string) (Result, error) {
	if study.Best == nil {
		return Result{}, noAnswer(study)
	}
	study, withheld := shownOnly(study)
	table, err := inplace.Find(name, text, at)
	if err != nil {
		return Result{}, err
	}
	settings, notes := settingsFor(withinLoader(study), name+" at "+cmp.Or(at, "its top"), func(knob string) string {
		names := append([]string{loaderKey(knob), knob, transformersKeys[knob], ultralyticsKeys[knob]},
			otherNames[knob]...)
		if knob == probe.BatchSize && isDeepSpeed(name, table) {
			names = []string{microBatchKey}
		}
		if i := slices.IndexFunc(names, func(key string) bool { return key != "" && table.Has(key) }); i >= 0 {
			return names[i]
		}
		return ""
	})
	if !slices.ContainsFunc(settings, func(s setting) bool { _, had := study.Best.Config[s.knob]; return had }) {
		remedy := "give their place with --at, such as data.loader"
		if table.Has("<<") {
			remedy = "those that it takes through << may be shared, so write them there as keys of its own"
		}
		return Result{}, fmt.Errorf("%s has none of the keys for %s at %s; %s", name,
			strings.Join(study.Best.Config.Names(), ", "), cmp.Or(at, "its top"), remedy)
	}
	values := map[string]string{}
	for _, s := range settings {
		switch {
		case study.Best.Config.IsIdle(s.knob) && s.key == s.knob && s.key != loaderKey(s.knob):
			// As for a factory, it keeps its value.
		case s.value == nil && !table.HasNull:
			notes = append(notes, fmt.Sprintf("%s must be None, which TOML cannot say; remove that key", s.key))
		case s.key == microBatchKey:
			note, err := setMicroBatch(table, values, study.Best.Config.Int(s.knob))
			if err != nil {
				return Result{}, fmt.Errorf("%s: %w", name, err)
			}
			notes = append(notes, note...)
		default:
			values[s.key] = jsonOf(overAllRanks(study, s))
		}
	}
	data, err := table.Set(values)
	if err != nil {
		return Result{}, err
	}
	return withOtherLoaders(Result{Data: data, Notes: slices.Concat(withheld, notes, notesBeyondLoader(study, ""))},
		study, "")
}
