package stream

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// MaxExpansions is the most names that the braces of one source may stand for.
const MaxExpansions = 1_000_000

var braces = regexp.MustCompile(`\{(?:(\d{1,12})\.\.(\d{1,12})|([^{}]*,[^{}]*))\}`)

// expandBraces expands {a,b} and {000..063}. Other braces stay as they are.
func expandBraces(pattern string) ([]string, error) {
	names, done := []string{""}, 0
	for _, at := range braces.FindAllStringSubmatchIndex(pattern, -1) {
		room := min(MaxExpansions, 256<<20/len(pattern)) / len(names)
		var choices []string
		if at[6] >= 0 {
			choices = strings.Split(pattern[at[6]:at[7]], ",")
		} else {
			choices = countFrom(pattern[at[2]:at[3]], pattern[at[4]:at[5]], room+1)
		}
		if len(choices) == 0 || len(choices) > room {
			return nil,
				fmt.Errorf("the braces in %.200s must count upwards, to at most %d names; write them like {000..063}",
					Shown(pattern), MaxExpansions)
		}
		longer := make([]string, 0, len(names)*len(choices))
		for _, name := range names {
			for _, choice := range choices {
				longer = append(longer, name+pattern[done:at[0]]+choice)
			}
		}
		names, done = longer, at[1]
	}
	for i := range names {
		names[i] += pattern[done:]
	}
	return names, nil
}

func countFrom(first, last string, most int) (numbers []string) {
	from, _ := strconv.Atoi(first)
	to, _ := strconv.Atoi(last)
	width := 0
	if len(first) > 1 && first[0] == '0' || len(last) > 1 && last[0] == '0' {
		width = max(len(first), len(last))
	}
	for n := from; n <= to && len(numbers) < most; n++ {
		numbers = append(numbers, fmt.Sprintf("%0*d", width, n))
	}
	return numbers
}
