// Package report writes studies as one HTML file that needs no network and no script.
package report

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"maps"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

//go:embed *.html
var sources embed.FS

var pages = template.Must(template.ParseFS(sources, "*.html"))

func render(page string, data any) ([]byte, error) {
	var text bytes.Buffer
	err := pages.ExecuteTemplate(&text, page, data)
	return text.Bytes(), err
}

// A Subject is a study with what its trials do not hold.
type Subject struct {
	*studies.Study
	// Command would repeat the study. It is "" for one that a Go program started.
	Command string
	// Next says how to use the answer, or is "".
	Next string
	// OfBest and OfBaseline are the batches of a probe of each.
	OfBest, OfBaseline []probe.Batch
}

type section struct {
	Subject
	// Action says what to do, and Verdict why.
	Action, Verdict, Bottleneck string
	Table, Facts                [][]string
	Charts                      []chart
	Timeline                    *timeline
	Failures                    string
}

// HTML returns the report. Several studies stand side by side.
func HTML(subjects []Subject) ([]byte, error) {
	var data struct {
		Title      string
		Sections   []section
		Comparison []chart
	}
	var bars []bar
	for _, subject := range subjects {
		data.Title = strings.TrimPrefix(data.Title+", "+subject.Name, ", ")
		data.Sections = append(data.Sections, sectionOf(subject))
		if subject.Best != nil {
			bars = append(bars, bar{subject.Name, "answer", subject.Best})
		}
	}
	if len(bars) > 1 {
		data.Comparison = []chart{intervals("The best of each study", bars)}
	}
	return render("report.html", data)
}

// Fragment returns a study's answer with its table and two plots, for a notebook.
func Fragment(study *studies.Study) ([]byte, error) {
	s := sectionOf(Subject{Study: study})
	if s.Charts = s.Charts[:min(1, len(s.Charts))]; study.Best != nil {
		knobs := byKnob(study)
		s.Charts = append(s.Charts, knobs[:min(1, len(knobs))]...)
	}
	return render("fragment.html", s)
}

func sectionOf(subject Subject) section {
	study := subject.Study
	s := section{
		Subject: subject, Action: "It has no answer yet.", Failures: strings.TrimSpace(view.Failures(study)),
		Facts: factsOf(study),
	}
	if study.Live != nil {
		s.Verdict, s.Table =
			view.Verdict(study), view.SummaryRows([]string{"now", "its own"}, study.Best, study.Baseline)
		s.Timeline = timelineOf(study)
		s.Bottleneck = view.LiveDiagnosis(study) + view.Table(view.LiveRows(study.Live)) + view.SameTraining(study)
		if study.Diagnosis != nil {
			s.Charts = []chart{timeSplit(study.Diagnosis)}
		}
		s.Facts = slices.DeleteFunc(s.Facts, func(fact []string) bool {
			return slices.Contains([]string{"trials", "space", "seed"}, fact[0])
		})
	} else if study.Best != nil {
		s.Verdict, s.Table =
			strings.TrimSpace(view.Verdict(study)+"\n"+view.SameTraining(study)+" "+view.SlowestNode(study.SlowestNode)+
				view.WholeJob(study.WholeJob)),
			view.SummaryRows([]string{"best", "baseline"}, study.Best, study.Baseline)
		bars := []bar{{"best", "answer", study.Best}}
		if study.Baseline != nil {
			bars = append(bars, bar{"baseline", "baseline", study.Baseline})
		}
		s.Charts, s.Bottleneck = []chart{intervals("Best against baseline", bars), timeSplit(study.Diagnosis)},
			view.Knobs(study)+view.Cache(study)+view.Diagnosis(study.Diagnosis)
	}
	if study.Best != nil {
		if s.Action = view.Action(study); s.Action == "" {
			s.Action, s.Verdict, _ = strings.Cut(s.Verdict, "\n")
		}
	}
	if len(study.Trials) > 0 {
		s.Charts = slices.Concat(s.Charts, byKnob(study), workersByPrefetch(study), byMemory(study),
			[]chart{overTime(study)}, waits(subject.OfBest, subject.OfBaseline))
	}
	return s
}

func factsOf(study *studies.Study) [][]string {
	pairs := func(values map[string]string, between string) string {
		var all []string
		for _, name := range slices.Sorted(maps.Keys(values)) {
			all = append(all, name+between+values[name])
		}
		return strings.Join(all, ", ")
	}
	return slices.DeleteFunc([][]string{
		{"target", study.Target}, {"started", study.Created.UTC().Format("2006-01-02 15:04 MST")},
		{"trials", fmt.Sprintf("%d in %.0f s", len(study.Trials), study.Seconds)}, {"space", study.Space.String()},
		{"hardware", study.Host.String()}, {"threads", pairs(study.Host.Threads, "=")},
		{"versions", pairs(study.Versions, " ")},
		{"seed", fmt.Sprint(study.Seed)},
	}, func(fact []string) bool { return fact[1] == "" })
}
