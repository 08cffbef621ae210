package online

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/testing/simulate"
)

// A job runs a simulated one under a controller, and reports as the agent does.
type job struct {
	simulate.Job
	// With isInvalid every batch of a worker fails its validation, so the job loads it itself.
	isInvalid bool
	// memory gives the spare bytes, of which a worker takes 100 and a queued batch perBatch. Below 0 it is short.
	memory   func(now float64, s Settings) int64
	perBatch int64
	// From cachedAt on, if that is set, a cache spares three quarters of each load.
	cachedAt float64

	control *Controller
	now     float64
	// tried lists the settings that it had, and at when. keptAt holds the time of each change.
	tried      []Settings
	at, keptAt []float64
	changes    []Change
}

const cores = 4

func jobOf(j simulate.Job) *job {
	j.Cores = cmp.Or(j.Cores, cores)
	return &job{Job: j}
}

func (j *job) headroom() Headroom {
	headroom := Headroom{Cores: j.Cores}
	if j.memory != nil {
		spare := j.memory(j.now, j.control.Current)
		headroom.Spare = map[host.Resource]int64{host.Memory: spare}
		headroom.PerWorker = map[host.Resource]int64{host.Memory: 100}
		headroom.PerBatch = map[host.Resource]int64{host.Memory: j.perBatch}
		if spare < 0 {
			headroom.Short = "memory"
		}
	}
	return headroom
}

// run returns the seconds for that many batches. Without bounds nothing is tuned.
func (j *job) run(own Settings, bounds *Bounds, batches int, seed uint64) float64 {
	random := rand.New(rand.NewPCG(seed, 0))
	j.control = NewController(own, own, *cmp.Or(bounds, &Bounds{}))
	if bounds == nil {
		j.control.Freeze()
	}
	for began := 0.0; batches > 0; {
		s := j.control.Wanted
		j.tried, j.at = append(j.tried, s), append(j.at, j.now)
		done, closed := j.serve(s, began, batches, random)
		batches, began = batches-done, closed
	}
	return j.now
}

// serve runs one set of workers, which were started at began. It returns when it was told of the next, after what
// they had in flight.
func (j *job) serve(s Settings, began float64, batches int, random *rand.Rand) (done int, closed float64) {
	queue := simulate.Queue{Workers: s.Workers, Prefetch: s.Prefetch, Started: simulate.Seconds(began)}
	if j.isInvalid {
		queue.Workers = 0
	}
	config, round, depth := s.Config(), max(1, s.Workers), s.Workers*s.Prefetch
	unsteady := max(1, depth)
	if j.now == 0 {
		unsteady = round
	}
	var loads []float64
	r := Report{Settings: s}
	for ; done < batches; done++ {
		load, cpu := j.Draw(j.now, config, random)
		spared := 0.0
		if j.cachedAt > 0 && j.now >= j.cachedAt {
			spared, load, cpu = 3*load/4, load/4, cpu/4
		}
		batch := Report{Settings: s, Batches: 1, Samples: 1, Validated: min(1, queue.Workers), Load: load, CPU: cpu}
		batch.CacheSaved = spared
		batch.LongWait = queue.Take(simulate.Seconds(j.now), simulate.Seconds(load)).Seconds()
		if batch.Wait = batch.LongWait; queue.Delivered() == 1 && j.PassBatches > 0 && s.Workers > 0 {
			batch.Starting, batch.LongWait = batch.Wait, 0
		} else if s.Workers > 0 && !s.Added.PackTensors {
			batch.Wait += j.Receiving
		}
		batch.Seconds = batch.Wait + j.Step*math.Exp(j.Jitter/2*random.NormFloat64())
		j.now, loads = j.now+batch.Seconds, append(loads, load)
		r.add(batch)
		isWhole := r.Batches%round == 0
		if j.PassBatches > 0 {
			hasEnded := queue.Delivered() == j.PassBatches
			if isWhole = hasEnded || isWhole && j.PassBatches > 3*round; hasEnded {
				queue = simulate.Queue{Workers: queue.Workers, Prefetch: s.Prefetch, Started: simulate.Seconds(j.now)}
				if j.control.Own.Workers > 0 && !s.Added.Persistent {
					queue.Started += simulate.Seconds(j.Start)
				}
			}
		}
		if r.Seconds < 0.1 || !isWhole {
			continue
		}
		r.Steady, r.PassBatches = done-r.Batches+1 >= unsteady, j.PassBatches
		r.TypicalLoad, r.LongestLoad = stats.Median(loads), slices.Max(loads)
		if change := j.control.Observe(r, j.headroom); change != nil {
			j.changes, j.keptAt = append(j.changes, *change), append(j.keptAt, j.now)
		}
		if r, loads = (Report{Settings: s}), nil; j.control.Wanted != s && closed == 0 {
			closed, batches = j.now, min(batches, done+1+depth)
		}
	}
	return done, closed
}

// best returns the time with the best fixed settings.
func (j job) best(batches int, seed uint64) float64 {
	least := math.Inf(1)
	for _, workers := range []int{0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64} {
		for _, prefetch := range []int{2, 8} {
			fixed, s := j, SettingsOf(workers, prefetch)
			s.Added.Persistent = workers > 0
			least = min(least, fixed.run(s, nil, batches, seed))
		}
	}
	return least
}
