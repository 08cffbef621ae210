package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/feedtune/feedtune/internal/target"
	"github.com/feedtune/feedtune/objectives/command"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe/host"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// ErrNotTuned means that no study has an answer for a command on this hardware.
var ErrNotTuned = errors.New("this command has not been tuned from this folder on this hardware; " +
	"run it with `feedtune run --tune`, or name a study with --study")

// StudyOf returns the latest study with an answer for a command, from this folder, on like hardware.
func StudyOf(db *storage.DB, arguments []string, machine host.Info) (*tuner.Study, error) {
	const furthestBack = 1000 // every kind of node in a cluster may have its own
	folder, _ := os.Getwd()
	names, err := db.LatestStudies(tuner.TargetKey, target.Request{Command: arguments}.Name(), furthestBack)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		study, err := tuner.Load(db, name)
		if err != nil && !errors.Is(err, tuner.ErrNotStarted) {
			return nil, err
		}
		if err == nil && study.Best != nil && study.Folder == folder && study.Host.Like(machine) {
			return study, nil
		}
	}
	return nil, ErrNotTuned
}

// A Job is a command with a study's answer applied.
type Job struct {
	Arguments, Environment []string
	// Notes are for the user, before the job starts.
	Notes []string
}

// JobOf applies a study's answer to a command.
func JobOf(study *tuner.Study, arguments []string, machine host.Info) (Job, error) {
	request, err := RequestOf(study)
	if err != nil || request.Shown == nil || study.Best == nil {
		return Job{}, fmt.Errorf("the study %q has no answer for a command; tune with `feedtune tune -- COMMAND`", study.Name)
	}
	job := Job{Arguments: arguments, Notes: []string{fmt.Sprintf("running with %s, from the study %s", study.Best.Config, study.Name)}}
	if !study.Host.Like(machine) {
		job.Notes = append(job.Notes, fmt.Sprintf("warning: it was tuned on %s, and this is %s; tune again", study.Host, machine))
	}
	for _, warning := range study.Warnings {
		if slices.Contains([]string{tuner.ChangesTraining, "unsharded_stream", "unconfirmed", "memory_growing", "rate_falling"}, warning.Code) {
			job.Notes = append(job.Notes, "warning: "+warning.Message)
		}
	}
	var found python.Found
	if study.Settings[scriptKey] == "" {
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
