package tuner_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

var errInjected = errors.New("injected")

// faulty fails one call, of all those that a study makes.
type faulty struct {
	*storage.DB
	left int
}

func (f *faulty) or(call func() error) error {
	if f.left--; f.left == 0 {
		return errInjected
	}
	return call()
}

func orValue[A, T any](f *faulty, call func(A) (T, error), argument A) (value T, err error) {
	err = f.or(func() (err error) {
		value, err = call(argument)
		return err
	})
	return value, err
}

func (f *faulty) LockStudy(name string) (func(), error) { return orValue(f, f.DB.LockStudy, name) }
func (f *faulty) CreateNewStudy(name string) (int, error) {
	return orValue(f, f.DB.CreateNewStudy, name)
}
func (f *faulty) CreateNewTrial(id int) (int, error)           { return orValue(f, f.DB.CreateNewTrial, id) }
func (f *faulty) GetTrial(id int) (goptuna.FrozenTrial, error) { return orValue(f, f.DB.GetTrial, id) }

func (f *faulty) GetStudyIDFromName(name string) (int, error) {
	return orValue(f, f.DB.GetStudyIDFromName, name)
}

func (f *faulty) GetStudyDirection(id int) (goptuna.StudyDirection, error) {
	return orValue(f, f.DB.GetStudyDirection, id)
}

func (f *faulty) GetStudySystemAttrs(id int) (map[string]string, error) {
	return orValue(f, f.DB.GetStudySystemAttrs, id)
}

func (f *faulty) GetAllTrials(id int) ([]goptuna.FrozenTrial, error) {
	return orValue(f, f.DB.GetAllTrials, id)
}

func (f *faulty) SetStudyDirection(id int, direction goptuna.StudyDirection) error {
	return f.or(func() error { return f.DB.SetStudyDirection(id, direction) })
}

func (f *faulty) SetStudySystemAttr(id int, key, value string) error {
	return f.or(func() error { return f.DB.SetStudySystemAttr(id, key, value) })
}

func (f *faulty) SetTrialParam(id int, name string, value float64, distribution any) error {
	return f.or(func() error { return f.DB.SetTrialParam(id, name, value, distribution) })
}

func (f *faulty) SetTrialBatches(id int, batches []probe.Batch) error {
	return f.or(func() error { return f.DB.SetTrialBatches(id, batches) })
}

func (f *faulty) SetTrialValue(id int, value float64) error {
	return f.or(func() error { return f.DB.SetTrialValue(id, value) })
}

func (f *faulty) SetTrialIntermediateValue(id, step int, value float64) error {
	return f.or(func() error { return f.DB.SetTrialIntermediateValue(id, step, value) })
}

func (f *faulty) SetTrialSystemAttr(id int, key, value string) error {
	return f.or(func() error { return f.DB.SetTrialSystemAttr(id, key, value) })
}

func (f *faulty) SetTrialState(id int, state goptuna.TrialState) error {
	return f.or(func() error { return f.DB.SetTrialState(id, state) })
}

func TestAFailureOfAnyStorageCallIsReportedAndLosesNoStoredTrial(t *testing.T) {
	db := database(t)
	o := options(4, 1)
	o.Space, o.Defaults =
		studies.Space{{Name: probe.Workers, Values: probe.Values{0, 1, 4}}}, probe.Config{probe.Workers: 0}
	o.Budget = 20 * time.Second
	path := func(study *studies.Study) (configs []string) {
		for _, trial := range study.Trials {
			configs = append(configs, trial.Phase+" "+trial.Config.String())
		}
		return configs
	}
	unbroken := path(tune(t, onCores(4), o))
	for n := 1; ; n++ {
		broken, reported := &faulty{db, n}, 0
		o.Name, o.Storage = fmt.Sprint(n), broken
		o.Progress = func(p tuner.Progress) {
			if p.Done {
				reported++
			}
		}
		_, err := tuner.Tune(t.Context(), onCores(4), o)
		if broken.left > 0 {
			if n < 40 {
				t.Errorf("a study made only %d calls", n)
			}
			return
		}
		stored, loadErr := tuner.Load(db, o.Name)
		// goptuna answers a failed lookup by creating the study, and the reverse.
		if err == nil && (loadErr != nil || !stored.Finished) ||
			err != nil && !strings.Contains(err.Error(), errInjected.Error()) {
			t.Fatalf("call %d: the error is %v", n, err)
		}
		if reported > 0 && (loadErr != nil || len(stored.Trials) != reported) {
			t.Fatalf("call %d: %d trials were reported, and reading them gave %+v, %v", n, reported, stored, loadErr)
		}
		o.Storage, o.Progress = db, nil
		if resumed := tune(t, onCores(4), o); !resumed.Finished ||
			!slices.Equal(path(resumed)[:reported], unbroken[:reported]) ||
			resumed.Best.Config.Int(probe.Workers) != 4 {
			t.Fatalf("call %d: the resume took %v", n, path(resumed))
		}
	}
}

func TestOneProcessAtATimeRunsAStudy(t *testing.T) {
	o := options(4, 1)
	o.Storage = database(t)
	second := o
	o.Progress = func(p tuner.Progress) {
		if _, err := tuner.Tune(t.Context(), onCores(4), second); !errors.Is(err, storage.ErrRunning) {
			t.Fatalf("during trial %d: %v", p.Number, err)
		}
	}
	tune(t, onCores(4), o)
	tune(t, onCores(4), second)
}

func TestAResumeThatDiffersIsRefusedWithTheDifference(t *testing.T) {
	db := database(t)
	for want, change := range map[string]func(*tuner.Options){
		"":                                func(*tuner.Options) {},
		"target was a.py and is now b.py": func(o *tuner.Options) { o.Target = "b.py" },
		"is now workers=0,1 ":             func(o *tuner.Options) { o.Space[0].Values = probe.Values{0, 1} },
		"hardware was 4 cores, 0 B and is now 16 cores": func(o *tuner.Options) { o.Host.Cores = 16 },
		"limit was none and is now cores 2":             func(o *tuner.Options) { o.Limits.Cores = 2 },
	} {
		o := options(4, 1)
		o.Storage, o.Target = db, "a.py"
		tune(t, onCores(4), o)
		change(&o)
		if _, err := tuner.Tune(t.Context(), onCores(4), o); (err == nil) != (want == "") ||
			err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
