package session

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/live"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/command"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
)

// LiveTunerCommand is the hidden command that a live job starts, with a livePlan as its argument.
const LiveTunerCommand = "live-tuner"

// watchedKey marks, among its Settings, a study that has no answer for a later run.
const watchedKey = "watched"

// A livePlan is what `run --live` leaves for the job's tuners. Its command has no secrets.
type livePlan struct {
	Database, Study, Stem string
	Definition            studies.Definition
	Knobs                 map[string]string
	OwnRates              map[string]float64
	Variables             probe.Config
	Watches               bool
}

// LiveJob returns a command that is tuned while it runs. No trouble with the database keeps it from starting,
// and with a database of "" nothing is stored.
func LiveJob(database string, options Options, machine host.Info, run python.RunOptions) (Job, error) {
	arguments := options.Request.Command
	if err := options.checkForLive(); err != nil {
		return Job{}, err
	}
	definition, err := options.definition()
	if err != nil {
		return Job{}, err
	}
	if run.Watches {
		definition.Settings[watchedKey] = "true"
	}
	shortenCommand(&definition, options.Request)
	specs, _ := options.Request.Specs() // the definition has checked them
	plan := livePlan{
		Study: options.Study, Stem: options.Request.ShortName(), Definition: definition, Knobs: options.Request.Knobs,
		OwnRates: map[string]float64{}, Variables: probe.Config{}, Watches: run.Watches,
	}
	if database != "" {
		plan.Database, _ = filepath.Abs(database) // the job may change its folder
	}
	job := Job{Arguments: arguments, WithoutLoader: "the job has read no loader that feedtune knows, so there was " +
		"nothing to tune or watch. `feedtune tune` also takes other loaders, as a command or a factory"}
	var answers []python.Answer
	earlier, isBorrowed, err := startOfLive(database, options, arguments, machine)
	switch {
	case err != nil:
		job.Notes = append(job.Notes, "warning: starting with the job's own settings, since "+err.Error())
	case isBorrowed:
		answers = borrowedAnswers(earlier, specs, definition.Limits)
	case earlier != nil:
		answers = liveAnswers(earlier, specs, definition.Limits)
	}
	for _, answer := range answers {
		if isBorrowed { // the agent says so, once it has seen the loader
			break
		}
		job.Notes = append(job.Notes,
			fmt.Sprintf("starting %s with %s, from the study %s", answer.Found.Where, answer.Config, earlier.Name))
		if found := target.ScriptOf(earlier.Settings); found.Key == answer.Found.Key {
			plan.OwnRates[found.Key], plan.Definition.Variables = ownRateOf(earlier), earlier.Variables
			for _, name := range earlier.Variables {
				plan.Variables[name] = answer.Config[name]
			}
			if slices.ContainsFunc(answer.Config.Names(), func(knob string) bool {
				return probe.TraitsOf(knob).Changes != probe.ChangesNothing
			}) {
				job.Notes = append(job.Notes, warningsOf(earlier, []string{advice.ChangesTraining})...)
			}
		}
	}
	self, err := os.Executable()
	if err != nil {
		return Job{}, SetupError{err}
	}
	text, _ := json.Marshal(plan) // of plain values
	tunerCommand := []string{self, LiveTunerCommand, string(text)}
	if spec, isAsked := specs[probe.ReadAheadFiles]; isAsked {
		run.ReadAheadFiles = slices.MaxFunc(spec.Values(), func(a, b any) int { return a.(int) - b.(int) }).(int)
	}
	run.SparesMemory = definition.Limits.MemoryBytes > 0
	job.Environment, err = python.LiveEnvironment(answers, options.Request.Loader, run, tunerCommand)
	job.Environment = append(job.Environment, plan.Variables.Environment(plan.Definition.Variables)...)
	return job, asSetupError(err)
}

func (o *Options) checkForLive() error {
	for _, knob := range slices.Sorted(maps.Keys(o.Request.Knobs)) {
		if knob != probe.Workers && knob != probe.Prefetch && !probe.TraitsOf(knob).IsAdded() {
			return fmt.Errorf("--live cannot change %s while the job runs; leave out %s, or search it with `feedtune "+
				"tune` first", knob, o.Request.FlagOf(knob))
		}
	}
	switch {
	case !live.Available:
		return errors.New("--live needs Linux; use `feedtune run --tune`")
	case len(command.Placeholders(o.Request.Command, probe.StandardKnobs())) > 0:
		return errors.New("a program with placeholders cannot be changed while it runs; use `feedtune run --tune`")
	}
	return checkName(o.Study)
}

// startOfLive returns the latest study of the command or of the name, or else borrows a similar one, or returns nil.
func startOfLive(
	database string, options Options, arguments []string, machine host.Info,
) (study *studies.Study, isBorrowed bool, err error) {
	if options.NoHistory || database == "" {
		return nil, false, nil
	}
	db, err := OpenBeforeJob(database)
	if errors.Is(err, storage.ErrNoDatabase) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	defer db.Close()
	if options.Study == "" {
		if study, err = latestStudyOf(db, arguments, machine, false); errors.Is(err, ErrNotTuned) {
			study, err = similarStudy(db, arguments, machine)
			return study, study != nil, err
		}
		return study, false, err
	}
	for name, n := options.Study, 2; ; name, n = fmt.Sprint(options.Study, "-", n), n+1 {
		next, err := named(db, name)
		if next == nil || err != nil {
			return study, false, err
		}
		if next.Settings[watchedKey] == "" {
			study = next
		}
	}
}

// liveAnswers returns those of a study's that keep the bounds, and of each what leaves the batches as they are.
func liveAnswers(study *studies.Study, specs map[string]studies.Spec, limits studies.Limits) []python.Answer {
	found := target.ScriptOf(study.Settings)
	if found == nil || study.Best == nil || limits != (studies.Limits{}) && limits != study.Limits {
		return nil
	}
	answers, _ := otherAnswers(study)
	if IsApplied(study) {
		answers = slices.Insert(answers, 0, trainingAnswer(study, *found))
	} else if cached := study.WithCache(probe.Config{}); len(cached) > 0 {
		answers = slices.Insert(answers, 0, python.Answer{Found: *found, Config: cached})
	}
	for i := range answers {
		answers[i].Config = maps.Clone(answers[i].Config)
		maps.DeleteFunc(answers[i].Config, func(knob string, _ any) bool {
			return !isLiveKnob(study, knob) && (study.Live == nil || knob != probe.PersistentWorkers)
		})
	}
	return slices.DeleteFunc(answers, func(answer python.Answer) bool {
		return slices.ContainsFunc(answer.Config.Names(), func(knob string) bool {
			spec, given := specs[knob]
			return given && !spec.Allows(answer.Config[knob])
		})
	})
}

func isLiveKnob(study *studies.Study, knob string) bool {
	traits := probe.TraitsOf(knob)
	return traits.IsTransport() && !traits.Switch || traits.Extra != nil || slices.Contains(study.Variables, knob)
}

// ownRateOf returns that of one rank with the job's own settings, or 0.
func ownRateOf(study *studies.Study) float64 {
	rate := cmp.Or(study.Baseline, &probe.Summary{}).Rate
	if study.Live != nil {
		rate = study.Live.OwnRate
	}
	return rate / float64(max(1, study.Ranks)*max(1, study.Nodes))
}
