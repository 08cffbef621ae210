package view

import (
	"fmt"
	"strings"

	"github.com/feedtune/feedtune/internal/task/check"
)

// Check returns the fields, and a line for each check.
func Check(report check.Report) string {
	text := fmt.Sprintf("Read the first %d samples", report.Samples)
	if report.Complete {
		text = fmt.Sprintf("Read an epoch of %d samples", report.Samples)
	}
	if len(report.Config) > 0 {
		text += " with " + oneLine(report.Config.String())
	}
	if report.Ranks > 1 {
		text += fmt.Sprintf(", on %d ranks", report.Ranks)
	}
	fields := [][]string{{"field", "type", "shape"}}
	for _, field := range report.Fields {
		if field.Varies {
			field.Shape = strings.TrimSpace(field.Shape + " (varies)")
		}
		fields = append(fields, []string{field.Name, field.Type, field.Shape})
	}
	var checks [][]string
	for _, finding := range report.Checks {
		if finding.Status == check.Fault {
			finding.Status = "FAULT"
		}
		checks = append(checks, []string{finding.Status, finding.Check, finding.Message})
	}
	return text + "\n\n" + Table(fields) + "\n" + Table(checks)
}
