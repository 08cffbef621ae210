package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

const (
	// noticeableShare of the tuned job's time earns a loader a study of its own, and the whole job a line.
	noticeableShare = 0.05
	// Those studies get the share of the budget that their loaders have of the job, within these bounds.
	leastBudgetShare, mostBudgetShare = 0.3, 0.6
	leastSideBudget                   = 2 * time.Second
	mostSides                         = 2
	// partOfKey holds, among such a study's Settings, the name of the training loader's.
	partOfKey = "part_of"
)

// A wholeJob tunes a script's other loaders, once the study of its training loader has ended.
type wholeJob struct {
	options *Options
	db      *storage.DB
	opened  *target.Target
	budget  time.Duration
	// training is nil for any other target.
	training *python.Found
}

func newWholeJob(options *Options, db *storage.DB, opened *target.Target) *wholeJob {
	job := &wholeJob{options: options, db: db, opened: opened, budget: cmp.Or(options.Budget, tuner.DefaultBudget)}
	if options.Request.Loader == "" && options.MaxRequests == 0 { // a user who names a loader means that one
		job.training = opened.Script
	}
	return job
}

// A side is another loader. Its figures are for each training sample of the whole job.
type side struct {
	python.Passes
	// samples and passes are those of one rank, and seconds is with the job's own settings.
	samples, passes, seconds float64
}

// sides returns the costliest first. One that no probe met is taken to be read once in each epoch, at the baseline's
// rate.
func (j *wholeJob) sides(account python.Account, baselineRate float64) (sides []side) {
	readers := float64(j.training.Readers)
	for _, other := range account.Loaders {
		trained := readers * float64(other.TrainingSamples)
		switch epoch := readers * float64(account.EpochBatches) * float64(account.Samples) /
			float64(max(1, account.Batches)); {
		case other.Passes > 0:
			sides = append(sides,
				side{other, float64(other.Samples) / trained, float64(other.Passes) / trained, other.Seconds / trained})
		case account.Epochs < 2 && epoch > 0 && other.Length > 0 && !j.training.Stepless:
			samples := float64(other.Length*other.BatchSize) / epoch
			sides = append(sides, side{other, samples, 1 / epoch, samples * readers / baselineRate})
		}
	}
	slices.SortStableFunc(sides, func(a, b side) int { return cmp.Compare(b.seconds, a.seconds) })
	return sides
}

func (s side) share(trainingRate float64) float64 { return s.seconds / (s.seconds + 1/trainingRate) }

func (j *wholeJob) timeWanted(baseline, leader float64) time.Duration {
	if j.training == nil {
		return 0
	}
	sides := j.sides(j.opened.Running.Account(), baseline)
	if sides == nil || sides[0].share(leader) < noticeableShare {
		return 0
	}
	if sides[0].Passes.Passes == 0 { // its share is only a guess
		return j.partOfBudget(leastBudgetShare)
	}
	return j.partOfBudget(min(mostBudgetShare, max(leastBudgetShare, sides[0].share(leader))))
}

func (j *wholeJob) partOfBudget(share float64) time.Duration {
	return time.Duration(share * float64(j.budget))
}

// complete gives the noticeable loaders the rest of the budget, and stores what the whole job gains.
func (j *wholeJob) complete(ctx context.Context, study *studies.Study, spent time.Duration) error {
	if j.training == nil || study.Best == nil || study.Baseline == nil ||
		study.Finished && study.WholeJob != nil && j.options.Soak > 0 {
		return nil
	}
	account := j.opened.Running.Account()
	training, answer := studies.Part{Seconds: 1 / study.Baseline.Rate}, study.Baseline
	if whyNotApplied(study) == "" {
		training.Gain, answer = study.Gain, study.Best
	}
	sides := j.sides(account, study.Baseline.Rate)
	count := 0
	for count < min(mostSides, len(sides)) && sides[count].share(answer.Rate) >= noticeableShare {
		count++
	}
	paused := account.PausedSeconds
	parts, others := []studies.Part{training}, []studies.OtherLoader{}
	for i, s := range sides {
		paused -= s.Seconds
		part := studies.Part{Seconds: s.seconds}
		if i < count {
			if s.StepSeconds == 0 { // a training step takes longer, so the gain is not overstated
				s.StepSeconds = (1 - answer.WaitShare) * float64(j.training.Readers*s.BatchSize) / answer.Rate
			}
			other := j.tune(ctx, study, s, min(j.budget-spent, j.partOfBudget(mostBudgetShare))/time.Duration(count),
				&part)
			others = append(others, other)
		} else if s.Passes.Passes == 0 {
			part.Seconds = 0 // it is only a guess
		}
		parts = append(parts, part)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the first study is whole, and is shown
	}
	parts = append(parts, studies.Part{Seconds: max(0, paused) / float64(max(1, j.training.Readers*account.Samples))})
	job := studies.JobOf(parts)
	for i := range others {
		others[i].Share = parts[1+i].Seconds * job.BaselineRate
	}
	if job.OtherLoaders = others; count == 0 && job.Rate > (1-noticeableShare)*answer.Rate {
		return nil
	}
	return studies.StoreWholeJob(j.db, study, job)
}

// tune runs a side's study, and puts what that measured in place of the guess in part.
func (j *wholeJob) tune(
	ctx context.Context, main *studies.Study, s side, budget time.Duration, part *studies.Part,
) studies.OtherLoader {
	other := studies.OtherLoader{Where: s.Where, Assumed: s.Passes.Passes == 0}
	study, err := j.study(ctx, main, s, budget)
	if err != nil {
		other.Reason, _, _ = strings.Cut(redact.Text(err.Error()), "\n")
	} else {
		other.Study, other.Reason = study.Name, whyNotApplied(study)
		part.Seconds = s.samples * float64(j.opened.Script.Readers) / study.Baseline.Rate
	}
	other.BaselinePassSeconds = part.Seconds / s.passes
	other.PassSeconds = other.BaselinePassSeconds
	if other.Reason == "" && study.Gain != nil {
		other.Config, other.Settings, part.Gain = study.Best.Config, study.Settings, study.Gain
		if study.IsWithheld() {
			other.Withheld = study.SameTraining.Reason
		}
		other.PassSeconds /= study.Gain.Ratio
	}
	return other
}

func (j *wholeJob) study(
	ctx context.Context, main *studies.Study, s side, budget time.Duration,
) (*studies.Study, error) {
	o := j.options
	if budget < leastSideBudget {
		return nil, errors.New("the budget had no time left for it")
	}
	o.Request.Say("Starting again for " + s.Where)
	// It is built within the time that the first study has watched the job.
	limit := min(o.StartTimeout, 2*j.opened.StartUp+j.budget)
	starting, cancel := context.WithTimeoutCause(ctx, limit,
		fmt.Errorf("the script did not build it again within %s", limit.Round(time.Second)))
	defer cancel()
	if err := j.opened.TurnTo(starting, o.Request, s.Passes,
		python.Answer{Found: *j.training, Config: main.Best.Config}); err != nil {
		return nil, err
	}
	definition := studies.Definition{
		Target: s.Where + " of " + main.Target, Settings: map[string]string{partOfKey: main.Name},
		Goal: studies.GoalFastest, Sampler: main.Sampler,
		Seed: main.Seed, Step: time.Duration(s.StepSeconds * float64(time.Second)), Limits: main.Limits,
	}
	o.describe(j.opened, &definition)
	number, _, _ := strings.Cut(s.Where, " at ")
	name := main.Name + "." + strings.ReplaceAll(number, " ", "-")
	earlier, err := named(j.db, name)
	if err != nil {
		return nil, err
	}
	if earlier != nil {
		definition = earlier.Definition
	}
	o.Began(name, definition, earlier != nil)
	study, err := tuner.Tune(ctx, j.opened.Objective, tuner.Options{
		Definition: definition, Name: name, Storage: j.db, Budget: budget, StartTimeout: limit, Progress: o.Progress,
	})
	if err == nil && study.Baseline == nil {
		err = errors.New("its own settings could not be measured")
	}
	return study, err
}
