package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/command"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe/host"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// ErrNotTuned means that no study has an answer for a command on this hardware.
var ErrNotTuned = errors.New("this command has not been tuned from this folder on this hardware; " +
	"run it with `feedtune run --tune`, or name a study with --study")

// StudyOf returns the latest study with an answer for a command, on like hardware: from
// this folder, or else one that was merged, since another machine may have it elsewhere.
func StudyOf(db *storage.DB, arguments []string, machine host.Info) (*tuner.Study, error) {
	folder, _ := os.Getwd()
	names, err := db.LatestStudies(tuner.TargetKey, target.Request{Command: arguments}.Name(), -1)
	if err != nil {
		return nil, err
	}
	study, err := bestMatch(db, names, machine, func(definition tuner.Definition, isMerged bool) int {
		switch {
		case definition.Folder == folder:
			return 2
		case isMerged:
			return 1
		}
		return 0
	})
	if study == nil && err == nil {
		err = ErrNotTuned
	}
	return study, err
}

// A Job is a command with a study's answer applied.
type Job struct {
	Arguments, Environment []string
	// Notes are for the user, before the job starts.
	Notes []string
}

var dataFaults = []string{tuner.SharedState, tuner.RepeatedDraws, tuner.ChangedInPlace, tuner.DatasetChanges, tuner.WorkerDependent, tuner.DuplicateSamples}

// whyNotApplied returns "" for an answer that is worth a change to a script's job. A study from before
// there was a check is applied as it always was.
func whyNotApplied(study *tuner.Study) string {
	same := study.SameTraining
	switch {
	case same == nil || study.GainConfirmed:
		return ""
	case study.Best.Config.Same(study.Defaults):
		return "its own settings were the answer"
	case !same.Checked:
		return "no gain was confirmed, and the same training was not checked: " + same.Reason
	case study.IsAsFastAndSmaller() || study.Baseline == nil: // without a baseline, the job's own settings fail
		return ""
	}
	return "no gain was confirmed, and the answer is not both as fast and smaller"
}

// JobOf applies a study's answer to a command.
func JobOf(study *tuner.Study, arguments []string, machine host.Info) (Job, error) {
	request, err := RequestOf(study)
	if err != nil || request.Shown == nil || study.Best == nil {
		return Job{}, fmt.Errorf("the study %q has no answer for a command; tune with `feedtune tune -- COMMAND`", study.Name)
	}
	job := Job{Arguments: arguments, Notes: []string{fmt.Sprintf("running with %s, from the study %s", study.Best.Config, study.Name)}}
	isScript := study.Settings[scriptKey] != ""
	if reason := whyNotApplied(study); isScript && reason != "" {
		job.Notes = []string{fmt.Sprintf("running the job as it is, since in the study %s %s", study.Name, reason)}
		for _, warning := range study.Warnings {
			if slices.Contains(dataFaults, warning.Code) {
				job.Notes = append(job.Notes, "warning: "+warning.Message)
			}
		}
		return job, nil
	}
	if same := study.SameTraining; isScript && (same == nil || !same.Checked) {
		job.Notes = append(job.Notes, "warning: nothing has shown that these settings train the same; to check that, tune again, or run `feedtune check` on this command")
	}
	if !study.Host.Like(machine) {
		job.Notes = append(job.Notes, fmt.Sprintf("warning: it was tuned on %s, and this is %s; tune again", study.Host, machine))
	}
	for _, warning := range study.Warnings {
		if slices.Contains([]string{tuner.ChangesTraining, tuner.UnshardedStream, tuner.Unconfirmed, tuner.Growing(host.Memory), tuner.RateFalling}, warning.Code) {
			job.Notes = append(job.Notes, "warning: "+warning.Message)
		}
	}
	var found python.Found
	if !isScript {
		job.Arguments, job.Environment = command.Fill(arguments, study.Best.Config)
		return job, nil
	}
	if err := json.Unmarshal([]byte(study.Settings[scriptKey]), &found); err != nil {
		return Job{}, err
	}
	if found.Changed() {
		job.Notes = append(job.Notes, fmt.Sprintf("warning: %s has changed since the study; tune again if its data or its model has", found.File))
	}
	job.Environment, err = python.ApplyEnvironment(found, study.Best.Config)
	return job, err
}
