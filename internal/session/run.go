package session

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/advice"
	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/command"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
)

// ErrNotTuned means that no study has an answer for a command on this hardware.
var ErrNotTuned = errors.New("this command has not been tuned from this folder on this hardware; " +
	"run it with `feedtune run --tune`, or name a study with --study")

// A SetupError is a failure of feedtune's own, and no mistake of the user's: the job can still run as it is.
type SetupError struct{ Err error }

func (e SetupError) Error() string { return e.Err.Error() }
func (e SetupError) Unwrap() error { return e.Err }

func asSetupError(err error) error {
	if err == nil {
		return nil
	}
	return SetupError{err}
}

// openPatience is the longest that a job waits for a database that is locked, or on a file server that hangs.
const openPatience = 5 * time.Second

// OpenBeforeJob is storage.OpenExisting with a time limit.
func OpenBeforeJob(path string) (*storage.DB, error) {
	var db *storage.DB
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			if cause := recover(); cause != nil { // the caller cannot recover for this goroutine
				err = fmt.Errorf("cannot open the database: %v", cause)
			}
			done <- err
		}()
		db, err = storage.OpenExisting(path)
	}()
	select {
	case err := <-done:
		return db, err
	case <-time.After(openPatience): // the exec that follows ends the attempt
		return nil, fmt.Errorf("the database %s is locked, or did not answer within %s", path, openPatience)
	}
}

// StudyOf returns the latest study with an answer for a command, on like hardware: from
// this folder, or else one that was merged, since another machine may have it elsewhere.
// The record of a live run does not replace a tuned answer that has more knobs.
func StudyOf(db *storage.DB, arguments []string, machine host.Info) (*studies.Study, error) {
	return latestStudyOf(db, arguments, machine, true)
}

func latestStudyOf(db *storage.DB, arguments []string, machine host.Info, isForRun bool) (*studies.Study, error) {
	folder, _ := os.Getwd()
	key, name, typed := "", "", typedCommandOf(arguments)
	// Each node has a command of its own, each release its masks, and a long command may be stored in part.
	if !python.HasPeers(arguments) && typed.digest == "" && typed.fingerprint == "" {
		key, name = studies.TargetKey, target.Request{Command: arguments}.Name()
	}
	names, err := db.LatestStudies(key, name, -1)
	if err != nil {
		return nil, err
	}
	fit := func(definition studies.Definition, isMerged bool) int {
		switch {
		case !typed.isThatOf(definition) || definition.Settings[watchedKey] != "":
		case definition.Folder == folder:
			return 2
		case isMerged:
			return 1
		}
		return 0
	}
	study, err := bestMatch(db, names, machine, fit)
	if study == nil && err == nil {
		return nil, ErrNotTuned
	}
	for other := study; isForRun && other != nil && other.Live != nil && err == nil; {
		names = slices.DeleteFunc(names, func(name string) bool { return name == other.Name })
		if other, err = bestMatch(db, names, machine, fit); other != nil && other.Live == nil && goesBeyondLive(other) {
			return other, nil
		}
	}
	return study, err
}

// goesBeyondLive reports whether an answer changes a knob that a later live run has left as the job has it.
func goesBeyondLive(study *studies.Study) bool {
	return IsApplied(study) && slices.ContainsFunc(study.ChangedKnobs(), func(knob string) bool {
		return !isLiveKnob(study, knob)
	})
}

// A Job is a command with a study's answer applied.
type Job struct {
	Arguments, Environment []string
	// Notes are for the user, before the job starts.
	Notes []string
	// WithoutLoader, if set, is said of a job that ends without having read one.
	WithoutLoader string `json:"-"`
}

var dataFaults = []string{equivalence.SharedState, equivalence.RepeatedDraws, equivalence.ChangedInPlace,
	equivalence.DatasetChanges, equivalence.WorkerDependent, equivalence.DuplicateSamples, equivalence.UnknownClass,
	equivalence.UnshardedStream, equivalence.Unchecked}

// whyNotApplied returns "" for an answer that is worth a change to a script's job.
func whyNotApplied(study *studies.Study) string {
	same := study.SameTraining
	switch {
	case study.GainConfirmed:
		return ""
	case study.Best.Config.Same(study.Defaults):
		return "it found no better settings"
	case study.Live != nil: // they have proved themselves in the job
		return ""
	case same != nil && !same.Checked:
		return "no gain was confirmed, and the same training was not checked: " + same.Reason
	case study.IsAsFastAndSmaller() || study.Baseline == nil: // without a baseline, the job's own settings fail
		return ""
	}
	return "no gain was confirmed"
}

// IsApplied reports whether `run` would change a script's training loader.
func IsApplied(study *studies.Study) bool { return study.Best != nil && whyNotApplied(study) == "" }

// PeerJob is for a node that has no study, in a job of which another node may have one.
func PeerJob(arguments []string, run python.RunOptions) (Job, error) {
	run.Shared = true
	environment, err := python.AnswersEnvironment(nil, run)
	note := "this node has no study of this command, so it takes the settings of a node that has one, if any does"
	return Job{Arguments: arguments, Environment: environment, Notes: []string{note}}, asSetupError(err)
}

// JobOf applies a study's answer to a command.
func JobOf(study *studies.Study, arguments []string, machine host.Info, run python.RunOptions) (Job, error) {
	request, err := RequestOf(study)
	if err != nil || request.Shown == nil || study.Best == nil {
		return Job{},
			fmt.Errorf("the study %q has no answer for a command; tune with `feedtune tune -- COMMAND`", study.Name)
	}
	found := target.ScriptOf(study.Settings)
	job := Job{Arguments: arguments}
	if found == nil {
		job.Notes = notesOnAnswer(study, machine)
		job.Arguments, job.Environment = command.Fill(arguments, study.Best.Config)
		job.Environment = append(job.Environment, study.Best.Config.Environment(study.Variables)...)
		return job, nil
	}
	answers, notes := otherAnswers(study)
	run.SparesMemory = study.Limits.MemoryBytes > 0
	run = withCacheOf(study, run)
	cached := study.WithCache(probe.Config{})
	mayCache := run.CacheBytes > 0 && (study.Best.WaitShare > 1-supply.BusyStep || len(cached) > 0)
	if reason := whyNotApplied(study); reason != "" {
		what := "the job"
		if answers != nil {
			what = "the training loader"
		}
		note := fmt.Sprintf("running %s with its own settings (study %s: %s)", what, study.Name, reason)
		if len(cached) > 0 && mayCache {
			answers = slices.Insert(answers, 0, python.Answer{Found: *found, Config: cached})
			note = fmt.Sprintf("running with %s, from the study %s", cached, study.Name)
		} else if mayCache {
			note += ". Work that each epoch repeats may still be cached"
		}
		job.Notes = append(job.Notes, note)
		job.Notes = append(job.Notes, warningsOf(study, dataFaults)...)
	} else {
		answers, job.Notes = slices.Insert(answers, 0, trainingAnswer(study, *found)), notesOnAnswer(study, machine)
		job.Environment = study.Best.Config.Environment(study.Variables)
	}
	if job.Notes = append(job.Notes, notes...); answers != nil && found.Changed() {
		job.Notes = append(job.Notes,
			fmt.Sprintf("warning: %s has changed since the study; tune again if its data or its model has", found.File))
	}
	if run.Shared = python.HasPeers(arguments); answers != nil || run.Shared || mayCache {
		hook, err := python.AnswersEnvironment(answers, run)
		job.Environment = append(job.Environment, hook...)
		return job, asSetupError(err)
	}
	return job, nil
}

// withCacheOf takes the study's --cache-size, unless the run has its own.
func withCacheOf(study *studies.Study, run python.RunOptions) python.RunOptions {
	request, _ := RequestOf(study) // a study without one has no such flag
	if run.CacheBytes == python.NoCacheBound && request.CacheSize != nil {
		run.CacheBytes = *request.CacheSize
	}
	return run
}

func trainingAnswer(study *studies.Study, found python.Found) python.Answer {
	checked := study.Live == nil && study.SameTraining != nil && study.SameTraining.Checked
	return python.Answer{Found: found, Config: study.WithCache(study.Best.Config), Checked: checked}
}

func otherAnswers(study *studies.Study) (answers []python.Answer, notes []string) {
	for _, other := range study.OtherLoaders() {
		if found := target.ScriptOf(other.Settings); found != nil && other.Config != nil {
			answers = append(answers, python.Answer{Found: *found, Config: other.Config})
			notes = append(notes, fmt.Sprintf("running %s with %s", other.Where, other.Config))
		}
	}
	return answers, notes
}

func notesOnAnswer(study *studies.Study, machine host.Info) []string {
	notes := []string{fmt.Sprintf("running with %s, from the study %s", study.WithCache(study.Best.Config), study.Name)}
	if !study.Host.Like(machine) {
		notes = append(notes,
			fmt.Sprintf("warning: it was tuned on %s, and this is %s; tune again", study.Host, machine))
	}
	codes := []string{
		advice.ChangesTraining, advice.DatasetCaches, advice.Unconfirmed, advice.Growing(host.Memory),
		advice.RateFalling,
	}
	return append(notes, warningsOf(study, codes)...)
}

func warningsOf(study *studies.Study, codes []string) (notes []string) {
	for _, warning := range study.Warnings {
		if slices.Contains(codes, warning.Code) {
			notes = append(notes, "warning: "+warning.Message)
		}
	}
	return notes
}
