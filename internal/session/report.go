package session

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/output/report"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/compare"
	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
)

// Report returns the HTML of the named studies, or of the one that Find gives for no name.
// If that is one of a comparison, a sweep or a merge, it is the table of them all.
func Report(db *storage.DB, names []string) ([]byte, error) {
	if page, err := overview(db, names); page != nil || err != nil {
		return page, err
	}
	if len(names) == 0 {
		names = []string{""}
	}
	var subjects []report.Subject
	for _, name := range names {
		study, err := Find(db, name)
		if err != nil {
			return nil, err
		}
		subject := report.Subject{Study: study, Command: commandOf(study), Next: nextOf(study)}
		if subject.OfBaseline, err = studies.LoadBatches(db, study.Name, study.Defaults); err == nil &&
			study.Best != nil {
			subject.OfBest, err = studies.LoadBatches(db, study.Name, study.Best.Config)
		}
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, subject)
	}
	return report.HTML(subjects)
}

// overview returns nil unless the one name, or else the latest study, is of a comparison or of many machines.
func overview(db *storage.DB, names []string) ([]byte, error) {
	name := strings.Join(names, "")
	if _, err := db.GetStudyIDFromName(name); len(names) > 1 || err == nil {
		return nil, nil
	}
	isOfMany := false
	if name == "" {
		study, err := Find(db, "")
		if err != nil {
			return nil, err
		}
		name, isOfMany = compare.RecordOf(db, study.Name).Comparison, sweep.IsOneOfMany(db, study.Name)
	}
	if rows, err := compare.Load(db, name); err != nil {
		return nil, err
	} else if len(rows) > 0 {
		return report.Comparison(rows)
	}
	if cells, _ := db.LatestStudies(sweep.NameKey, name, 1); len(cells) == 0 && !isOfMany {
		return nil, nil
	}
	table, err := sweep.Load(db, name)
	if err != nil {
		return nil, err
	}
	return report.Sweep(table)
}

// nextOf says how to use a study's answer, or is "" if that changes nothing.
func nextOf(study *studies.Study) string {
	request, _ := RequestOf(study) // a Go program's study can be exported too
	switch {
	case study.Best == nil || study.Best.Config.Same(study.Defaults):
	case study.Live != nil:
		return "feedtune run --live -- " + study.Target
	case request.Shown == nil:
		return "feedtune export --out loader.yaml -- " + shell.Quote(study.Name)
	case IsApplied(study):
		return "feedtune run -- " + study.Target
	}
	return ""
}

// commandOf returns the command that would repeat a study, or "".
func commandOf(study *studies.Study) string {
	request, err := RequestOf(study)
	if err != nil || request.Attached {
		return ""
	}
	words := slices.Concat([]string{"feedtune", "tune"}, request.Data)
	if request.Factory != "" {
		words = append(words, request.Factory)
	}
	if study.Live != nil {
		if words = []string{"feedtune", "run", "--live"}; study.Live.IsWatched {
			words = []string{"feedtune", "watch"}
		}
	}
	for _, knob := range slices.SortedFunc(maps.Keys(request.Knobs), probe.CompareKnobs) {
		flag := strings.Replace(request.FlagOf(knob), " ", "=", 1)
		if slices.Contains(request.Set, knob) {
			flag = "--set=" + knob
		}
		words = append(words, flag+"="+request.Knobs[knob])
	}
	add := func(flag string, value any, usual any) {
		if value != usual {
			words = append(words, fmt.Sprintf("--%s=%v", flag, value))
		}
	}
	add("replay", request.Replay, "")
	add("workload", request.Workload, "")
	add("data-dir", request.DataDir, "")
	add("data-size", request.DataSize, int64(0))
	add("python", request.Python, "")
	add("budget", study.Settings[budgetKey], "")
	add("ranks", request.Ranks, 0)
	add("count-by", request.CountBy, "")
	add("samples-per-batch", request.SamplesPerBatch, 0)
	add("loader", request.Loader, "")
	add("rate-regex", request.RateRegex, "")
	add("samples", request.Samples, 0)
	add("lines", request.Lines, false)
	for _, path := range request.Cold {
		add("cold", path, "")
	}
	for _, path := range request.AllowWrite {
		add("allow-write", path, "")
	}
	add("step", study.Step, time.Duration(0))
	add("goal", study.Goal, studies.GoalFastest)
	add("sampler", study.Sampler, studies.SamplerFeedtune)
	add("max-memory", study.Limits.MemoryBytes, int64(0))
	add("max-cpus", study.Limits.Cores, 0.0)
	add("max-first-batch", study.Limits.FirstBatch, time.Duration(0))
	add("max-requests", study.MaxRequests, int64(0))
	if study.Live == nil {
		add("seed", study.Seed, nil)
	}
	if request.Shown != nil {
		words = slices.Concat(words, []string{"--"}, request.Shown)
	}
	for i, word := range words {
		words[i] = shell.Quote(word)
	}
	return strings.Join(words, " ")
}
