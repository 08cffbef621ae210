// Package view writes studies, probes and hosts for people to read.
package view

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/probe"
)

// JSON writes one indented value.
func JSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Table returns rows in aligned columns.
func Table(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = oneLine(row[i])
		}
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // a strings.Builder takes everything
	return trailingSpaces.ReplaceAllString(text.String(), "\n")
}

var trailingSpaces = regexp.MustCompile(` +\n`)

// oneLine keeps users' text from moving the cursor or breaking a table.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// Rate writes samples a second to the precision that a probe can have.
func Rate(rate float64) string {
	if rate < 100 {
		return fmt.Sprintf("%.3g", rate)
	}
	return humanize.Comma(int64(math.Round(min(rate, 1e18))))
}

func duration(seconds float64) string {
	switch {
	case seconds < 1:
		return fmt.Sprintf("%.2f s", seconds)
	case seconds < 10:
		return fmt.Sprintf("%.1f s", seconds)
	case seconds < 120:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*time.Hour.Seconds():
		return fmt.Sprintf("%.1f min", seconds/60)
	}
	return fmt.Sprintf("%.1f h", seconds/3600)
}

func warningLines(warnings []probe.Warning) string {
	var text strings.Builder
	for _, warning := range warnings {
		fmt.Fprintf(&text, "\nwarning (%s): %s", warning.Code, oneLine(warning.Message))
	}
	if text.Len() > 0 {
		text.WriteByte('\n')
	}
	return text.String()
}
