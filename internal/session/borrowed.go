package session

import (
	"os"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/storage"
)

// programOf returns a command without the arguments of its script, module or program.
func programOf(words []string) []string {
	for i, word := range words {
		if strings.HasSuffix(word, ".py") || i > 0 && words[i-1] == "-m" {
			return words[:i+1]
		}
	}
	isOption := func(word string) bool { return strings.HasPrefix(word, "-") || strings.Contains(word, "=") }
	if i := slices.IndexFunc(words, isOption); i >= 0 {
		return words[:i]
	}
	return words
}

// similarStudy returns, of this folder's studies of the same program, the one that shares the most arguments, or nil.
// Only the running job can show whether the others change its loader.
func similarStudy(db *storage.DB, arguments []string, machine host.Info) (*studies.Study, error) {
	folder, _ := os.Getwd()
	names, err := db.LatestStudies(studies.FolderKey, folder, -1)
	if err != nil || python.HasPeers(arguments) {
		return nil, err
	}
	return bestMatch(db, names, machine, func(other studies.Definition, _ bool) (shared int) {
		request, _ := RequestOf(&studies.Study{Definition: other}) // a Go program's study has no command
		if target.ScriptOf(other.Settings) == nil || other.Settings[watchedKey] != "" ||
			!slices.Equal(programOf(request.Shown), programOf(arguments)) {
			return 0
		}
		for _, word := range arguments {
			if slices.Contains(request.Shown, word) {
				shared++
			}
		}
		return shared
	})
}

// borrowedAnswers returns what of a study's answers each batch's validation makes safe for another command.
func borrowedAnswers(study *studies.Study, specs map[string]studies.Spec, limits studies.Limits) []python.Answer {
	answers := liveAnswers(study, specs, limits)
	for i := range answers {
		answers[i].Config = answers[i].Config.Without(study.Variables...)
		answers[i].Checked, answers[i].BorrowedFrom = false, study.Name
	}
	return answers
}

// BorrowedJob is for a command without a study of its own. It returns ErrNotTuned if there is no similar one either.
func BorrowedJob(db *storage.DB, arguments []string, machine host.Info, run python.RunOptions) (Job, error) {
	study, err := similarStudy(db, arguments, machine)
	if err != nil {
		return Job{}, SetupError{err}
	} else if study == nil {
		return Job{}, ErrNotTuned
	}
	job, answers := Job{Arguments: arguments}, borrowedAnswers(study, nil, studies.Limits{})
	if len(answers) == 0 {
		job.Notes = []string{"running the job with its own settings, as the study " + study.Name +
			" of the same program found no better ones"}
	}
	run.SparesMemory = study.Limits.MemoryBytes > 0
	job.Environment, err = python.AnswersEnvironment(answers, withCacheOf(study, run))
	return job, asSetupError(err)
}
