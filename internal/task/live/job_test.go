package live

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/feedtune/feedtune/internal/host"
)

// A job is a training loop with a DataLoader's queues, on a virtual clock.
type job struct {
	step float64
	// load gives a batch's time at a moment, with that many workers.
	load func(now float64, workers int) float64
	// receiving is the time that the loop takes to get a ready batch from a worker, unless it is packed.
	receiving float64
	// cpu is the part of it that computes.
	cpu, noise float64
	// One batch in stragglers takes twenty times as long.
	stragglers int
	// With isInvalid every batch of a worker fails its validation, so the job loads it itself.
	isInvalid bool
	// memory gives the spare bytes, of which a worker takes 100. Below 0 it is short.
	memory func(now float64, workers int) int64

	control *Controller
	ledger  ledger
	now     float64
	// tried lists the settings that it had, and at when.
	tried   []Settings
	at      []float64
	changes []Change
}

const cores = 4

func constant(seconds float64) func(float64, int) float64 {
	return func(float64, int) float64 { return seconds }
}

func (j *job) room() Room {
	room := Room{Cores: cores}
	if j.memory != nil {
		spare := j.memory(j.now, j.control.current.Workers)
		room.Spare, room.PerWorker = map[host.Resource]int64{host.Memory: spare}, map[host.Resource]int64{host.Memory: 100}
		if spare < 0 {
			room.Short = "memory"
		}
	}
	return room
}

func (j *job) loadOf(workers int, random *rand.Rand) (load, cpu float64) {
	load = j.load(j.now, workers) * math.Exp(j.noise*random.NormFloat64())
	if j.stragglers > 0 && random.IntN(j.stragglers) == 0 {
		load *= 20
	}
	crowding := max(1, float64(workers)*j.cpu/cores)
	load *= 0.95 + 0.05*crowding
	return load * crowding, load * j.cpu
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

// serve runs one set of workers, which were started at began. It returns when it was told of the next, after what they had in flight.
func (j *job) serve(s Settings, began float64, batches int, random *rand.Rand) (done int, closed float64) {
	depth, round := s.Workers*s.Prefetch, max(1, s.Workers)
	var taken, ready, loads []float64
	r := Report{Settings: s}
	for ; done < batches; done++ {
		load, cpu := j.loadOf(s.Workers, random)
		begins := j.now
		validated := 0
		if s.Workers > 0 && !j.isInvalid {
			validated = 1
			if begins = began; done >= s.Workers {
				begins = ready[done-s.Workers]
			}
			if done >= depth {
				begins = max(begins, taken[done-depth])
			}
		}
		ready = append(ready, begins+load)
		longWait, step := max(0, ready[done]-j.now), j.step*math.Exp(j.noise/2*random.NormFloat64())
		wait := longWait
		if s.Workers > 0 && !s.Added.PackTensors {
			wait += j.receiving
		}
		taken, loads, j.now = append(taken, j.now+wait), append(loads, load), j.now+wait+step
		r.add(Report{
			Settings: s, Batches: 1, Samples: 1, Validated: validated,
			Seconds: wait + step, Wait: wait, LongWait: longWait, Load: load, CPU: cpu,
		})
		if r.Seconds < 0.1 || r.Batches%round != 0 {
			continue
		}
		slices.Sort(loads)
		r.Steady, r.TypicalLoad = done-r.Batches+1 >= max(1, depth), loads[(len(loads)-1)/2]
		if change := j.control.Observe(r, j.room); change != nil {
			j.changes = append(j.changes, *change)
		}
		j.ledger.record(r, j.now, j.control)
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
			fixed := j
			least = min(least, fixed.run(settingsOf(workers, prefetch), nil, batches, seed))
		}
	}
	return least
}
