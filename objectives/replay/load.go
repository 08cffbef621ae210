package replay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/probe"
)

// MaxFileBytes is the size of the largest landscape file.
const MaxFileBytes = 256 << 20

// maxMS, a day, keeps sums of times far from overflowing.
const maxMS = 24 * 60 * 60 * 1000

// Load reads and validates a landscape file.
func Load(path string) (*Landscape, error) {
	data, err := textfile.Read(path, MaxFileBytes)
	if err != nil {
		return nil, err
	}
	landscape, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s is no usable landscape: %w", path, err)
	}
	if landscape.Name == "" {
		landscape.Name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	}
	return landscape, nil
}

// Parse reads and validates a landscape. Each error names the key at fault.
func Parse(data []byte) (*Landscape, error) {
	var file struct {
		Landscape
		Points []json.RawMessage `json:"points"`
	}
	var version struct{ Format int }
	if json.Unmarshal(data, &version) == nil && version.Format > Format {
		return nil,
			fmt.Errorf(`"format" is %d, and this feedtune reads up to %d; update feedtune`, version.Format, Format)
	}
	err := decode(data, "", &file, "format", "host", "space", "process_start_ms", "noise_sd", "points")
	landscape := &file.Landscape
	landscape.Points = make([]Point, len(file.Points))
	for i := 0; i < len(file.Points) && err == nil; i++ {
		err = decode(file.Points[i], fmt.Sprintf("points[%d].", i), &landscape.Points[i],
			"config", "steady_from", "stop_ms", "wait_ms", "step_ms")
	}
	if err == nil {
		err = landscape.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%w; fix the file, or write it again with `feedtune record`", err)
	}
	return landscape, nil
}

// decode reads one JSON object, whose keys are named with prefix in errors.
func decode(data []byte, prefix string, target any, required ...string) error {
	var members map[string]json.RawMessage
	err := json.Unmarshal(data, &members)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not valid JSON at line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	if err != nil {
		return fmt.Errorf("%s is no JSON object", cmp.Or(strings.TrimSuffix(prefix, "."), "it"))
	}
	present := map[string]bool{}
	for key, value := range members {
		present[strings.ToLower(key)] = string(value) != "null"
	}
	for _, key := range required {
		if !present[key] {
			return fmt.Errorf("%q is missing", prefix+key)
		}
	}
	if json.Unmarshal(data, target) == nil {
		return nil
	}
	// Errors from inside a value do not name it, so each member is tried alone.
	for _, key := range slices.Sorted(maps.Keys(members)) {
		alone, _ := json.Marshal(map[string]json.RawMessage{key: members[key]})
		if err = json.Unmarshal(alone, target); err == nil {
			continue
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			if _, inner, nested := strings.Cut(wrong.Field, key+"."); nested {
				key += "." + inner
			}
			err = fmt.Errorf("a %s does not belong there", wrong.Value)
		}
		return fmt.Errorf("%q is wrong: %w", prefix+key, err)
	}
	return errors.New("a key is given twice")
}

// Validate checks that the landscape is whole, and indexes its points.
func (l *Landscape) Validate() error {
	switch {
	case l.Format != Format:
		return fmt.Errorf(`"format" is %d and must be %d`, l.Format, Format)
	case l.Host.Cores <= 0:
		return errors.New(`"host.cores" must be above 0`)
	case l.ProcessStartMS < 0 || l.ProcessStartMS > maxMS:
		return errors.New(`"process_start_ms" must be from 0 to a day`)
	case l.NoiseSD < 0 || l.NoiseSD > 2:
		return errors.New(`"noise_sd" must be from 0 to 2`)
	case len(l.Space) == 0:
		return errors.New(`"space" names no knob`)
	}
	l.knobs, l.index = l.Knobs(), map[string]*Point{}
	for _, knob := range l.knobs {
		if len(l.Space[knob]) == 0 {
			return fmt.Errorf("%q has no values", "space."+knob)
		}
	}
	for i := range l.Points {
		point := &l.Points[i]
		if key, problem := l.check(point); key != "" {
			return fmt.Errorf(`"points[%d].%s" %s`, i, key, problem)
		}
		l.index[l.key(point.Config, false)] = point
		if loose := l.key(point.Config, true); point.Config.InProcess() && l.index[loose] == nil {
			l.index[loose] = point
		}
	}
	if missing := l.firstMissing(probe.Config{}, l.knobs); missing != nil {
		return fmt.Errorf(`"points" lacks %s, which "space" promises`, missing)
	}
	return nil
}

// check returns the key that is wrong in a point, if any, and how.
func (l *Landscape) check(p *Point) (key, problem string) {
	for _, knob := range l.knobs {
		if value, ok := p.Config[knob]; !ok || !slices.Contains(l.Space[knob], value) {
			return "config." + knob, `is missing, or not among the values in "space"`
		}
	}
	outOfRange := func(ms float64) bool { return ms < 0 || ms > maxMS }
	const times = "must hold times from 0 to a day"
	switch {
	case len(p.Config) != len(l.knobs):
		return "config", `has a knob that "space" lacks`
	case l.index[l.key(p.Config, false)] != nil:
		return "config", "repeats an earlier point"
	case outOfRange(p.StopMS):
		return "stop_ms", times
	case p.Failure != "":
		return "", ""
	case len(p.WaitMS) == 0:
		return "wait_ms", "is empty"
	case slices.ContainsFunc(p.WaitMS, outOfRange):
		return "wait_ms", times
	case slices.ContainsFunc(p.StepMS, outOfRange):
		return "step_ms", times
	case len(p.StepMS) != len(p.WaitMS):
		return "step_ms", fmt.Sprintf(`has %d entries and "wait_ms" has %d`, len(p.StepMS), len(p.WaitMS))
	case p.Samples != nil && (len(p.Samples) != len(p.WaitMS) || slices.Min(p.Samples) < 0):
		return "samples", "must hold a count for each batch"
	case p.SteadyFrom < 0 || p.SteadyFrom >= len(p.WaitMS):
		return "steady_from", fmt.Sprintf("must be from 0 to %d, the last batch", len(p.WaitMS)-1)
	case slices.Max(p.WaitMS[p.SteadyFrom:])+slices.Max(p.StepMS[p.SteadyFrom:]) < 1e-6:
		return "wait_ms", `and "step_ms" take no time after "steady_from"`
	}
	return "", ""
}

// firstMissing completes config over the given knobs, and returns a completion that has no point.
func (l *Landscape) firstMissing(config probe.Config, knobs []string) probe.Config {
	if len(knobs) == 0 {
		if l.Find(config) == nil {
			return config
		}
		return nil
	}
	for _, value := range l.Space[knobs[0]] {
		config[knobs[0]] = value
		if missing := l.firstMissing(config, knobs[1:]); missing != nil {
			return missing
		}
	}
	return nil
}
