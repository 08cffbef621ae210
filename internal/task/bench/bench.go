// Package bench scores samplers on landscapes. It alone reads their true rates.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/replay"
	"github.com/feedtune/feedtune/tuner"
)

// MaxSeeds is the most studies that are run for one result.
const MaxSeeds = 10_000

// Options says how one sampler is run.
type Options struct {
	Sampler string
	// The studies have the seeds FirstSeed, FirstSeed+1 and so on.
	Seeds        int
	FirstSeed    uint64
	Budget       time.Duration
	FreshProcess bool
}

// A Result is one sampler on one landscape. Shares are of the best true rate,
// and all times include the start of the process.
type Result struct {
	Landscape string `json:"landscape"`
	Sampler   string `json:"sampler"`
	Seeds     int    `json:"seeds"`
	// To90 and To95 are the seconds until the mean answer stays at that share, or nil for never.
	To90 *float64 `json:"seconds_to_90"`
	To95 *float64 `json:"seconds_to_95"`
	// The rest are means over the seeds.
	FinalShare    float64 `json:"final_share"`
	Seconds       float64 `json:"seconds"`
	Trials        float64 `json:"trials"`
	GainConfirmed float64 `json:"gain_confirmed_share"`
	// Curve holds pairs of seconds and the mean share from then on.
	Curve [][2]float64 `json:"curve"`
}

// Run replays a landscape once for each seed.
func Run(ctx context.Context, landscape *replay.Landscape, options Options) (Result, error) {
	best := slices.MaxFunc(landscape.Points, func(a, b replay.Point) int { return cmp.Compare(a.Rate, b.Rate) }).Rate
	if best <= 0 {
		return Result{},
			fmt.Errorf(`%s has no "points[].rate" to score against; write it again with `+"`feedtune record`",
				landscape.Name)
	}
	all, err := Studies(ctx, landscape, options)
	if err != nil {
		return Result{}, err
	}
	result := Result{Landscape: landscape.Name, Sampler: options.Sampler, Seeds: options.Seeds}
	weight := 1 / float64(options.Seeds)
	var changes [][2]float64
	for _, study := range all {
		share := 0.0
		for i, trial := range study.Trials {
			answer := trial.Leader
			if i == len(study.Trials)-1 && study.Best != nil {
				answer = study.Best.Config
			}
			now := 0.0
			if answer != nil {
				now = landscape.Find(answer).Rate / best
			}
			if now != share {
				changes, share = append(changes, [2]float64{trial.EndSeconds, (now - share) * weight}), now
			}
		}
		result.FinalShare += share * weight
		result.Seconds += study.Seconds * weight
		result.Trials += float64(len(study.Trials)) * weight
		if study.GainConfirmed {
			result.GainConfirmed += weight
		}
	}
	result.Curve = accumulate(changes)
	result.To90, result.To95 = staysAt(result.Curve, 0.90), staysAt(result.Curve, 0.95)
	return result, nil
}

// Studies returns the study of each seed.
func Studies(ctx context.Context, landscape *replay.Landscape, options Options) ([]*studies.Study, error) {
	all := make([]*studies.Study, options.Seeds)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range all {
		group.Go(func() (err error) {
			t := target.OfLandscape(landscape)
			objective := replay.New(landscape)
			objective.FreshProcess = options.FreshProcess
			all[i], err = tuner.Tune(ctx, objective, tuner.Options{
				Definition: studies.Definition{
					Space: t.Space, Host: t.Host, Sampler: options.Sampler, Seed: options.FirstSeed + uint64(i),
				},
				Budget: options.Budget,
			})
			if errors.Is(err, tuner.ErrNoAnswer) {
				err = nil // it scores 0
			}
			return cmp.Or(ctx.Err(), err)
		})
	}
	return all, group.Wait()
}

// accumulate turns changes of the mean share into its value over time.
func accumulate(changes [][2]float64) [][2]float64 {
	slices.SortStableFunc(changes, func(a, b [2]float64) int { return cmp.Compare(a[0], b[0]) })
	curve := [][2]float64{}
	share := 0.0
	for _, change := range changes {
		if n := len(curve); n > 0 && curve[n-1][0] == change[0] {
			curve = curve[:n-1]
		}
		share += change[1]
		curve = append(curve, [2]float64{change[0], share})
	}
	return curve
}

// staysAt returns the time after which the curve never falls below share.
func staysAt(curve [][2]float64, share float64) *float64 {
	var since *float64
	for _, step := range slices.Backward(curve) {
		if step[1] < share-1e-9 {
			break
		}
		since = &step[0]
	}
	return since
}
