package simulate

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// A Job is a training loop and its loader, for both a study and the live policy. Its times are seconds for a batch.
type Job struct {
	Step float64
	// Load gives what one worker takes at a moment of the job, if it has a core to itself.
	Load func(now float64, config probe.Config) float64
	// CPU is the part of that in which it computes.
	CPU, Cores float64
	// Jitter is the spread of the log of a batch's time. One batch in Stragglers takes twenty times as long.
	Jitter     float64
	Stragglers int
	// Receiving is what the loop takes for a ready batch, unless that is packed.
	Receiving float64
	// A pass has PassBatches, or no end. Workers that are not persistent take Start at each.
	PassBatches int
	Start       float64
}

// Constant is a Load that never changes.
func Constant(seconds float64) func(float64, probe.Config) float64 {
	return func(float64, probe.Config) float64 { return seconds }
}

// Shared is the Load of a store that serves that many workers at full speed. Beyond them it is slower by that power.
func Shared(seconds, workers, power float64) func(float64, probe.Config) float64 {
	return func(_ float64, config probe.Config) float64 {
		return seconds * math.Pow(max(1, float64(config.Int(probe.Workers))/workers), power)
	}
}

// Seconds converts a time of a Job.
func Seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// crowding is by how much the workers slow each other down on the cores.
func (j Job) crowding(config probe.Config) float64 {
	waiting := max(1, float64(config.Int(probe.Workers))*j.CPU/j.Cores)
	return waiting * (0.95 + 0.05*waiting)
}

// Draw returns the time of the next batch, and the CPU time in it.
func (j Job) Draw(now float64, config probe.Config, random *rand.Rand) (load, cpu float64) {
	load = j.Load(now, config) * math.Exp(j.Jitter*random.NormFloat64())
	if j.Stragglers > 0 && random.IntN(j.Stragglers) == 0 {
		load *= 20
	}
	return load * j.crowding(config), load * j.CPU
}

// Loader returns the job as a script, whose probes differ by noise.
func (j Job) Loader(seed uint64, noise float64) *Loader {
	random := rand.New(rand.NewPCG(seed, 5))
	l := &Loader{
		Start: Seconds(j.Start), Noise: noise, EpochBatches: j.PassBatches,
		Can:   probe.Abilities{Supply: true, Cached: true, Profile: true},
		About: probe.Loader{EpochSamples: j.PassBatches, RestartsWorkers: true},
		Step:  func(int) time.Duration { return Seconds(j.Step * (1 + 0.02*random.NormFloat64())) },
	}
	l.Load = func(config probe.Config, _ int) time.Duration {
		load, _ := j.Draw(l.now.Seconds(), config, random)
		return Seconds(load)
	}
	l.Usage = func(config probe.Config) host.Usage {
		load := j.Load(l.now.Seconds(), config)
		period := j.Step + load
		if workers := float64(config.Int(probe.Workers)); workers > 0 {
			period = max(j.Step, load*j.crowding(config)/workers)
		}
		return host.Usage{Cores: min(j.Cores, 0.01+load*j.CPU/period)}
	}
	return l
}

// Kinds lists those of RandomJob.
func Kinds() []string {
	return []string{"waiting", "computing", "mixed", "full link", "throttled", "stragglers", "short passes"}
}

// RandomJob returns a job of one kind that starves without workers.
func RandomJob(kind string, seed uint64) Job {
	random := rand.New(rand.NewPCG(seed, 11))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	load := between(0.02, 1)
	j := Job{
		Step: load / between(1.5, 20), Load: Constant(load), CPU: 0.02, Cores: math.Exp2(float64(1 + random.IntN(4))),
		Jitter: 0.05, Start: 0.06,
	}
	switch kind {
	case "computing":
		j.CPU = 1
	case "mixed":
		j.CPU = between(0.1, 0.7)
	case "full link":
		j.Load = Shared(load, between(2, 16), 1)
	case "throttled":
		j.Load = Shared(load, between(2, 16), 1.4)
	case "stragglers":
		j.Step, j.Load, j.Stragglers = j.Step/10, Constant(load/10), int(between(15, 80))
	case "short passes":
		j.PassBatches = int(between(4, 60))
	}
	return j
}
