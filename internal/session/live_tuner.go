package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/process/peer"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/live"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/storage"
)

// The job waits farewell for its study to be stored. The tuner then tries on without it.
const farewell = 700 * time.Millisecond

// ServeLive is the tuner of one node of a live job.
func ServeLive(ctx context.Context, argument string) error {
	var plan livePlan
	listener, err := peer.Listener()
	if errors.Join(err, json.Unmarshal([]byte(argument), &plan)) != nil {
		return errors.New("this command serves `feedtune run --live`; run that")
	}
	specs, err := target.Request{Record: target.Record{Knobs: plan.Knobs}}.Specs()
	if err != nil {
		return err
	}
	plan.Definition.Host, plan.Definition.Created = host.Detect(ctx), time.Now().UTC().Truncate(time.Second)
	keeper := &liveKeeper{plan: plan, latest: make(chan *studies.Study, 1), done: make(chan struct{})}
	go keeper.keep()
	stderr := os.NewFile(4, "the job's stderr")
	live.Serve(ctx, listener,
		live.Options{
			Definition: plan.Definition, Specs: specs, OwnRates: plan.OwnRates, Variables: plan.Variables,
			Store: keeper.offer, Finish: keeper.finish, Stderr: stderr, Watches: plan.Watches,
		})
	_ = stderr.Close() // someone may wait for its end
	if keeper.isFinished {
		<-keeper.done
	}
	return nil
}

// A liveKeeper stores the latest state of a study, so that no one else waits for a disk that is full or a database that
// is locked.
type liveKeeper struct {
	plan       livePlan
	latest     chan *studies.Study
	isFinished bool

	// These may be read once done is closed.
	done chan struct{}
	name string
	err  error
}

func (k *liveKeeper) offer(study *studies.Study) {
	select {
	case <-k.latest:
	default:
	}
	k.latest <- study
}

func (k *liveKeeper) keep() {
	defer close(k.done)
	for study := range k.latest {
		k.err = k.store(*study)
	}
}

// store opens the database each time, since it may be moved or fixed during a job of days.
func (k *liveKeeper) store(study studies.Study) error {
	if k.plan.Database == "" {
		return errors.New("without HOME the database has no default place; name a file with --db")
	}
	db, err := storage.Open(k.plan.Database)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.GetStudyIDFromName(k.name); errors.Is(err, storage.ErrNoStudy) {
		if k.plan.Study == "" {
			k.name, err = reserveName(db, k.plan.Stem)
		} else {
			k.name, err = firstFreeName(db, k.plan.Study)
		}
		if err != nil {
			return err
		}
	}
	study.Name = k.name
	return studies.StoreLive(db, &study)
}

func (k *liveKeeper) finish(study *studies.Study) string {
	k.offer(study)
	close(k.latest)
	k.isFinished = true
	line := k.verdict(view.LiveVerdict(study))
	return strings.TrimSpace(line + "\n" + view.LiveDiagnosis(study))
}

// verdict adds where the study is, once that has been stored.
func (k *liveKeeper) verdict(line string) string {
	select {
	case <-k.done:
	case <-time.After(farewell):
		return line + " The database is busy, so the study is not stored yet."
	}
	if k.err != nil {
		return line + " The study could not be stored: " + redact.Text(k.err.Error())
	}
	return fmt.Sprintf("%s (study %s)", line, k.name)
}
