package studies

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// A Spec is what a user wrote for one knob: "8", "2,4,8", "1..32" or a mix of them.
type Spec struct {
	knob  probe.Traits
	items []specItem
}

// A specItem is a value as it was typed, or a range from value to high.
type specItem struct {
	value   any
	typed   string
	isRange bool
	high    int
}

// ParseSpec reads the values of a knob.
func ParseSpec(knob, text string) (Spec, error) {
	spec := Spec{knob: probe.TraitsOf(knob)}
	if strings.Count(text, ",") >= MaxValues {
		return Spec{}, fmt.Errorf("more than %d values; list fewer, or give a range such as 1..32", MaxValues)
	}
	for item := range strings.SplitSeq(text, ",") {
		if err := spec.add(strings.TrimSpace(item)); err != nil {
			return Spec{}, fmt.Errorf("%w; write one value (8), a list (2,4,8) or a range (1..32)", err)
		}
	}
	return spec, nil
}

func (s *Spec) add(item string) error {
	if item == "" {
		return errors.New("a value is empty")
	}
	from, to, isRange := strings.Cut(item, "..")
	isCount := s.knob.IsCount()
	// Another knob's text may hold two dots, as a path does.
	if startsWithDigit := strings.IndexAny(from, "-0123456789") == 0; !isRange || !isCount && !startsWithDigit {
		value := parseValue(item, isCount)
		s.items = append(s.items, specItem{value: value, typed: item})
		return s.knob.Check(value)
	}
	low, lowOK := parseValue(strings.TrimSpace(from), isCount).(int)
	high, highOK := parseValue(strings.TrimSpace(to), isCount).(int)
	if !lowOK || !highOK || max(high, -low) > 1<<53 {
		return fmt.Errorf("%q is no range of whole numbers", item)
	}
	if low > high {
		return fmt.Errorf("the range %q runs backwards", item)
	}
	s.items = append(s.items, specItem{value: low, isRange: true, high: high})
	return cmp.Or(s.knob.Check(low), s.knob.Check(high))
}

var byteUnit = regexp.MustCompile(`[kmg]i?b$`)

// parseValue reads a size without its "B" only for a count: "7b" may be a name.
func parseValue(text string, isCount bool) any {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(f, 0) && !math.IsNaN(f) {
		return f
	}
	lower := strings.ToLower(text)
	if size, err := humanize.ParseBytes(text); err == nil && (isCount || byteUnit.MatchString(lower)) &&
		size <= math.MaxInt64 {
		return int(size)
	}
	switch lower {
	case "true", "false":
		return lower == "true"
	case "none", "null":
		return nil
	}
	return text
}

// Values returns the values to search, ascending if they are numbers. A long
// range, or one of sizes, becomes a ladder with two rungs for each doubling.
func (s Spec) Values() probe.Values {
	var listed, ranged probe.Values
	for _, item := range s.items {
		if !item.isRange {
			listed = append(listed, item.value)
			continue
		}
		for _, n := range s.knob.Between(item.value.(int), item.high) {
			ranged = append(ranged, n)
		}
	}
	return tidy(append(listed, ranged...))
}

// First returns the value that was written first.
func (s Spec) First() any { return s.items[0].value }

// Allows reports whether value is listed or lies in one of the ranges.
func (s Spec) Allows(value any) bool {
	n, whole := value.(int)
	return slices.ContainsFunc(s.items, func(item specItem) bool {
		return item.value == value || item.isRange && whole && item.value.(int) <= n && n <= item.high
	})
}

// AsText is for an environment variable. Only a number that keeps its spelling stays one.
func (s Spec) AsText() Spec {
	s.items = slices.Clone(s.items)
	for i, item := range s.items {
		if _, isNumber := search.Number(item.value); !item.isRange &&
			(!isNumber || probe.Text(item.value) != item.typed) {
			s.items[i].value = item.typed
		}
	}
	return s
}

// ForText is for a parameter that takes text. Only None, spelt as in Python, is no text.
func (s Spec) ForText() Spec {
	s.items = slices.Clone(s.items)
	for i, item := range s.items {
		if !s.knob.IsCount() && !item.isRange && (item.value != nil || item.typed != "None") &&
			probe.Text(item.value) != item.typed {
			s.items[i].value = item.typed
		}
	}
	return s
}

// AsTyped is for a knob that goes on as text. A value that would come out with another
// spelling, such as 3.10, 007 or True, stays the text that was typed. Sizes still become bytes.
func (s Spec) AsTyped() Spec {
	if s.knob.IsCount() {
		return s
	}
	s.items = slices.Clone(s.items)
	for i, item := range s.items {
		if !item.isRange && probe.Text(item.value) != item.typed && !byteUnit.MatchString(strings.ToLower(item.typed)) {
			s.items[i].value = item.typed
		}
	}
	return s
}

// DefaultValues returns the values to search for a knob whose present value is
// current, when the user gives none. They always include current.
func DefaultValues(knob string, current any, machine host.Info) probe.Values {
	values := probe.Values{current}
	if traits := probe.TraitsOf(knob); traits.Around != nil {
		present, _ := current.(int)
		for _, n := range traits.Around(present, machine) {
			if traits.Check(n) == nil {
				values = append(values, n)
			}
		}
	}
	return tidy(values)
}

// tidy drops repeats, and sorts the values if all are numbers.
func tidy(values probe.Values) probe.Values {
	var distinct probe.Values
	seen := map[any]bool{}
	numeric := true
	for _, value := range values {
		if !seen[value] {
			seen[value] = true
			distinct = append(distinct, value)
		}
		_, ok := search.Number(value)
		numeric = numeric && ok
	}
	if numeric {
		slices.SortStableFunc(distinct, func(a, b any) int {
			x, _ := search.Number(a)
			y, _ := search.Number(b)
			return cmp.Compare(x, y)
		})
	}
	return distinct
}
