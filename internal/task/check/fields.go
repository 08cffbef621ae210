package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Field is one part of every sample, with its most usual type and shape.
type Field struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Shape string `json:"shape"`
	// Varies says that other types or shapes are too common to be mistakes.
	Varies bool `json:"varies"`
}

const (
	// rareShare of the samples or less makes a form a deviation.
	rareShare = 0.2
	// With more shapes than this, a field's size varies by nature.
	mostShapes = 4
)

func checkFields(passes []Pass) ([]Field, outcome) {
	byField, total, buckets := map[string][]Kind{}, 0, map[string]bool{}
	for _, pass := range passes {
		total += pass.Samples
		for _, kind := range pass.Kinds {
			buckets[kind.Field+" "+kind.Shape] = buckets[kind.Field+" "+kind.Shape] ||
				pass.Groups && fillsBatch(kind, pass.Sizes)
			kinds := byField[kind.Field]
			if i := slices.IndexFunc(kinds, func(k Kind) bool {
				return k.Type == kind.Type && k.Shape == kind.Shape
			}); i >= 0 {
				kinds[i].Count += kind.Count
			} else {
				byField[kind.Field] = append(kinds, kind)
			}
		}
	}
	fields, deviations := []Field{}, []string{}
	for _, name := range slices.Sorted(maps.Keys(byField)) {
		field, found := describeField(cmp.Or(name, "sample"), byField[name], total, func(shape string) bool {
			return buckets[name+" "+shape]
		})
		fields, deviations = append(fields, field), append(deviations, found...)
	}
	switch {
	case len(fields) == 0:
		return fields, say(Unchecked,
			"the batches could not be taken apart into samples; say which part counts them with --count-by")
	case passes[len(passes)-1].Damage != "":
		return fields, say(Fault, "%s",
			strings.Join(append(deviations[:min(5, len(deviations))], passes[len(passes)-1].Damage), "; "))
	case len(deviations) > 0:
		return fields,
			say(Fault, "%s. Fix or filter those samples", strings.Join(deviations[:min(5, len(deviations))], "; "))
	}
	return fields, say(Passed, "none of %d samples deviates", total)
}

// fillsBatch reports whether a kind first came as a whole batch, as the shape of a bucket does.
func fillsBatch(kind Kind, sizes []int) bool {
	start := 0
	for _, size := range sizes {
		if start >= kind.First {
			return start == kind.First && kind.Count >= size
		}
		start += size
	}
	return false
}

func describeField(name string, kinds []Kind, total int, isBucket func(
	shape string,
) bool) (field Field, deviations []string) {
	slices.SortStableFunc(kinds, func(a, b Kind) int { return b.Count - a.Count })
	usual, missing := kinds[0], total
	field = Field{Name: name, Type: usual.Type, Shape: usual.Shape}
	isRare := func(count int) bool { return float64(count) <= rareShare*float64(total) }
	byType := map[string]int{}
	for _, kind := range kinds {
		byType[kind.Type] += kind.Count
		missing -= kind.Count
	}
	for i, kind := range kinds {
		isOdd := isRare(byType[kind.Type]) ||
			len(kinds) <= mostShapes && isRare(total-usual.Count) && !isBucket(kind.Shape)
		if i > 0 && isOdd || strings.Contains(kind.Type, "NaN") {
			deviations = append(deviations, fmt.Sprintf("%s is %s in %d of %d samples, first in sample %d",
				name, strings.TrimSpace(kind.Type+" "+kind.Shape), kind.Count, total, kind.First))
		} else if i > 0 {
			field.Varies = true
		}
	}
	if missing > 0 && isRare(missing) {
		deviations = append(deviations, fmt.Sprintf("%s is missing from %d of %d samples", name, missing, total))
	} else if missing > 0 {
		field.Varies = true
	}
	return field, deviations
}
