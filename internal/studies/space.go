package studies

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/probe"
)

// The limits of a Space.
const (
	MaxKnobs  = 16
	MaxValues = 1024
	MaxPoints = 1_000_000_000_000
)

// A Knob is one setting, with the values that it may take.
type Knob struct {
	Name   string       `json:"name"`
	Values probe.Values `json:"values"`
}

// A Space is every combination of its knobs' values.
type Space []Knob

// Validate checks the limits and the types of the values.
func (s Space) Validate() error {
	if len(s) == 0 {
		return errors.New("there is no knob to search")
	}
	if len(s) > MaxKnobs {
		return fmt.Errorf("%d knobs is over the limit of %d; search fewer at once", len(s), MaxKnobs)
	}
	points := 1
	for i, knob := range s {
		if s.find(knob.Name) != i {
			return fmt.Errorf("the knob %s is given twice; give it once", knob.Name)
		}
		if err := knob.validate(); err != nil {
			return fmt.Errorf("%s: %w", knob.Name, err)
		}
		if points *= len(knob.Values); points > MaxPoints {
			return fmt.Errorf("the space is over the limit of %d configurations; list fewer values", MaxPoints)
		}
	}
	return nil
}

func (k Knob) validate() error {
	if len(k.Values) == 0 || len(k.Values) > MaxValues {
		return fmt.Errorf("has %d values; give from 1 to %d", len(k.Values), MaxValues)
	}
	for i, value := range k.Values {
		switch value.(type) {
		case nil, int, float64, bool, string:
		default:
			return fmt.Errorf("%v is a %[1]T; use int, float64, bool or string", value)
		}
		if err := probe.TraitsOf(k.Name).Check(value); err != nil {
			return err
		}
		if slices.Index(k.Values, value) != i {
			return fmt.Errorf("%v is given twice; give it once", value)
		}
	}
	return nil
}

// Size returns the number of combinations.
func (s Space) Size() int {
	size := 1
	for _, knob := range s {
		size *= len(knob.Values)
	}
	return size
}

// Contains reports whether config is one of the combinations.
func (s Space) Contains(config probe.Config) bool {
	return len(config) == len(s) && !slices.ContainsFunc(s, func(k Knob) bool {
		return !slices.Contains(k.Values, config[k.Name])
	})
}

// Configs returns every distinct configuration, with the last knob changing fastest.
func (s Space) Configs() []probe.Config {
	return s.Grid(nil).Configs()
}

// String returns the space as "workers=0,2,4 prefetch=2".
func (s Space) String() string {
	parts := make([]string, len(s))
	for i, knob := range s {
		var values []string
		for rest := knob.Values; len(rest) > 0; rest = rest[1:] {
			text := probe.FormatValue(knob.Name, rest[0])
			if run := consecutive(rest); run >= longRun {
				rest = rest[run-1:]
				text += ".." + probe.FormatValue(knob.Name, rest[0])
			}
			values = append(values, text)
		}
		parts[i] = knob.Name + "=" + strings.Join(values, ",")
	}
	return strings.Join(parts, " ")
}

// longRun is how many consecutive counts are shown as a range.
const longRun = 10

// consecutive returns how many of the first values are whole numbers in a row.
func consecutive(values probe.Values) (run int) {
	first, isCount := values[0].(int)
	for isCount && run < len(values) && values[run] == first+run {
		run++
	}
	return run
}

// ValuesOf returns those of a knob, or nil.
func (s Space) ValuesOf(name string) probe.Values {
	if i := s.find(name); i >= 0 {
		return s[i].Values
	}
	return nil
}

func (s Space) find(name string) int {
	return slices.IndexFunc(s, func(k Knob) bool { return k.Name == name })
}

// Grid returns the space as the search sees it. The baseline may be nil.
func (s Space) Grid(baseline probe.Config) *search.Grid {
	knobs := make([]search.Knob, len(s))
	for i, knob := range s {
		knobs[i] = search.Knob{Traits: new(probe.TraitsOf(knob.Name)), Values: knob.Values}
	}
	return search.NewGrid(knobs, baseline)
}
