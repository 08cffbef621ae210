package view

import (
	"fmt"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// Diagnosis returns the verdict, and a line each for the stages and the user's functions where they are known.
func Diagnosis(d *studies.Diagnosis) string {
	text := d.Message + "\n"
	if d.Weak != "" {
		text += "The evidence is weak: " + d.Weak + ".\n"
	}
	var stages, functions []string
	for _, stage := range probe.Stages() {
		if share, known := d.Split[stage]; known {
			stages = append(stages, fmt.Sprintf("%s %.0f%%", stage, 100*share))
		}
	}
	for _, function := range d.Functions {
		functions = append(functions, fmt.Sprintf("%s %.0f%%", oneLine(function.Name), 100*function.Share))
	}
	if stages != nil {
		text += "The loader's work: " + strings.Join(stages, ", ") + ".\n"
	}
	if functions != nil {
		text += "Your costliest functions: " + strings.Join(functions, ", ") + ".\n"
	}
	return text
}
