package tuner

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

	"github.com/feedtune/feedtune/probe"
)

// A Spec is what a user wrote for one knob: "8", "2,4,8", "1..32" or a mix of them.
type Spec struct {
	knob   string
	values probe.Values
	ranges [][2]int
	// written holds each value, and each range's start, in the user's order.
	written probe.Values
}

// everyStep is the longest range of which every whole number is searched.
const everyStep = 64

// limits holds the least and the most that each standard knob may be.
var limits = map[string][2]int{
	probe.Workers:    {0, 4096},
	probe.Prefetch:   {1, 4096},
	probe.BatchSize:  {1, 1 << 24},
	probe.BufferSize: {0, 1 << 32},
}

// ParseSpec reads the values of a knob.
func ParseSpec(knob, text string) (Spec, error) {
	spec := Spec{knob: knob}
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
	_, standard := limits[s.knob]
	// Another knob's text may hold two dots, as a path does.
	if startsWithDigit := strings.IndexAny(from, "-0123456789") == 0; !isRange || !standard && !startsWithDigit {
		value := parseValue(item, standard)
		s.values, s.written = append(s.values, value), append(s.written, value)
		return checkCount(s.knob, value)
	}
	low, lowOK := parseValue(strings.TrimSpace(from), standard).(int)
	high, highOK := parseValue(strings.TrimSpace(to), standard).(int)
	if !lowOK || !highOK || max(high, -low) > 1<<53 {
		return fmt.Errorf("%q is no range of whole numbers", item)
	}
	if low > high {
		return fmt.Errorf("the range %q runs backwards", item)
	}
	s.ranges, s.written = append(s.ranges, [2]int{low, high}), append(s.written, low)
	return cmp.Or(checkCount(s.knob, low), checkCount(s.knob, high))
}

var byteUnit = regexp.MustCompile(`[kmg]i?b$`)

// parseValue reads a size without its "B" only for a standard knob: "7b" may be a name.
func parseValue(text string, standard bool) any {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(f, 0) && !math.IsNaN(f) {
		return f
	}
	lower := strings.ToLower(text)
	if size, err := humanize.ParseBytes(text); err == nil && (standard || byteUnit.MatchString(lower)) && size <= math.MaxInt64 {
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

func checkCount(knob string, value any) error {
	bounds, standard := limits[knob]
	if n, whole := value.(int); standard && (!whole || n < bounds[0] || n > bounds[1]) {
		return fmt.Errorf("%s is not a whole number from %d to %d", probe.FormatValue("", value), bounds[0], bounds[1])
	}
	return nil
}

// Values returns the values to search, ascending if they are numbers. A long
// range, or one of sizes, becomes a ladder with two rungs for each doubling.
func (s Spec) Values() probe.Values {
	values := slices.Clone(s.values)
	for _, r := range s.ranges {
		low, high := r[0], r[1]
		isSize := s.knob == probe.BatchSize || s.knob == probe.BufferSize
		if high-low <= everyStep && !isSize {
			for n := low; n <= high; n++ {
				values = append(values, n)
			}
			continue
		}
		for _, n := range ladder(low, high) {
			values = append(values, n)
		}
	}
	return tidy(values)
}

// First returns the value that was written first.
func (s Spec) First() any { return s.written[0] }

// Allows reports whether value is listed or lies in one of the ranges.
func (s Spec) Allows(value any) bool {
	n, whole := value.(int)
	inRange := func(r [2]int) bool { return whole && r[0] <= n && n <= r[1] }
	return slices.Contains(s.values, value) || slices.ContainsFunc(s.ranges, inRange)
}

// ladder returns both ends, and between them 0, 1, 2, 3, 4, 6, 8, 12, 16 and so on.
func ladder(low, high int) []int {
	rungs := []int{0}
	for power := 1; power < high; power *= 2 {
		rungs = append(rungs, power, power+power/2)
	}
	rungs = slices.DeleteFunc(rungs, func(n int) bool { return n <= low || n >= high })
	return slices.Compact(slices.Concat([]int{low}, rungs, []int{high}))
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
		_, ok := asNumber(value)
		numeric = numeric && ok
	}
	if numeric {
		slices.SortStableFunc(distinct, func(a, b any) int {
			x, _ := asNumber(a)
			y, _ := asNumber(b)
			return cmp.Compare(x, y)
		})
	}
	return distinct
}
