package advice

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// What a job can be bound by.
const (
	BoundByStep        = "step"
	BoundByCPU         = "cpu"
	BoundByStorage     = "storage"
	BoundByNetwork     = "network"
	BoundByShards      = "too_few_shards"
	BoundByThreads     = "thread_oversubscription"
	BoundByMainProcess = "main_process"
	BoundByUnknown     = "unknown"
	BoundByEpochStarts = "epoch_starts"
	BoundByWorkers     = "too_few_workers"
)

// Diagnose is for a live run, whose Best and Profiled say how it does now.
func Diagnose(study *studies.Study) *studies.Diagnosis { return (&review{Study: study}).diagnose() }

func (s *review) diagnose() *studies.Diagnosis {
	best, found := s.Best, studies.Profiled{}
	if s.Profiled.Config.Same(best.Config) {
		found = s.Profiled
	}
	d := &studies.Diagnosis{
		Split: map[string]float64{"waiting": best.WaitShare, "step": 1 - best.WaitShare}, Ceiling: found.Ceiling,
	}
	if d.Ceiling == 0 && 1-best.WaitShare > supply.Indifference &&
		(s.Step > 0 || found.Profile == nil || 1-best.WaitShare > 0.5) {
		d.Ceiling = best.Rate / (1 - best.WaitShare)
	}
	if d.Ceiling > 0 {
		d.LeftToGain = max(1, d.Ceiling/best.Rate)
		d.CoresNeeded = math.Ceil(best.Cores * d.LeftToGain)
	}
	profile := probe.Profile{}
	if found.Profile != nil && found.Profile.Work() > 0 {
		profile, d.Functions = *found.Profile, found.Profile.Functions
		for _, stage := range probe.Stages() {
			d.Split[stage] = profile.Seconds[stage] / profile.Work()
		}
	}
	if found.Profile != nil {
		d.Split[probe.Starting] = min(best.StartShare, best.WaitShare)
		d.Split[probe.Receiving] = min(max(best.HandoverShare, profile.ReceivingShare),
			best.WaitShare-d.Split[probe.Starting])
	}
	d.Bottleneck, d.Weak = s.bottleneck(d, profile)
	if d.Message = s.explainBottleneck(d); d.Bottleneck != BoundByStep {
		d.Lines, d.Waste = s.costlyLines(d, profile), s.waste(d, profile)
	}
	return d
}

func (s *review) bottleneck(d *studies.Diagnosis, profile probe.Profile) (bound, weak string) {
	best := s.Best
	workers := best.Config.Int(probe.Workers)
	seen := supply.Observation{Period: 1 / best.Rate, CPU: best.Cores / best.Rate}
	if d.Ceiling > 0 {
		seen.Step = 1 / d.Ceiling
	}
	station, shards := seen.Bottleneck(s.FreeCores()), s.Shards()
	isSaturated := station == supply.Cores
	reading, profiled := d.Split[probe.Reading]
	if !profiled {
		weak = "the loader was not profiled, so this rests on its CPU time alone"
		reading = 1 - best.Cores/float64(max(1, workers)*max(1, s.Ranks))
	} else if reading > 0.4 && reading < 0.6 && !isSaturated {
		weak = "reading and computing take about as long as each other"
	}
	if s.Live != nil && profiled { // opening a file from the page cache is no wait for storage
		reading = min(reading, 1-profile.CPUShare)
	}
	switch {
	case station == supply.Step:
		return BoundByStep, ""
	case !profiled && best.Cores == 0:
		return BoundByUnknown, ""
	case d.Split[probe.Starting] > max(best.WaitShare, 1-1/max(1, d.LeftToGain))/2:
		return BoundByEpochStarts, ""
	case workers > 0 && profile.MainBusy > 0.6 && profile.WorkersIdle > 0.4,
		s.Live != nil && d.Split[probe.Receiving] > best.WaitShare/2:
		return BoundByMainProcess, ""
	case isSaturated && profile.PoolShare > 0.5:
		return BoundByThreads, ""
	case isSaturated:
		return BoundByCPU, ""
	case shards > 0 && workers >= shards:
		return BoundByShards, ""
	case s.Live != nil && (reading < 0.5 || s.Live.IsWatched && workers == 0):
		return BoundByWorkers, ""
	case reading < 0.5 && slices.ContainsFunc(s.Trials, func(t studies.Trial) bool {
		return t.Usable() && t.Config.Int(probe.Workers) > workers
	}):
		return BoundByCPU, weak // the best settings leave cores idle, but more workers were no faster
	case reading < 0.5:
		return BoundByCPU, cmp.Or(weak, "cores were idle, and no probe measured more workers")
	case best.Traffic.Requests > 0:
		return BoundByNetwork, weak
	}
	return BoundByStorage, weak
}

func (s *review) explainBottleneck(d *studies.Diagnosis) string {
	text := map[string]string{
		BoundByUnknown: "The bottleneck is not known, since neither the loader's CPU time nor its stacks could " +
			"be measured.",
		BoundByStep: "Bound by the step: the loader is fine, and only a faster model would help.",
		BoundByCPU: "Bound by the CPU: give it more cores, make the costliest stage cheaper, or do that " +
			"stage once beforehand.",
		BoundByStorage: "Bound by storage: copy the data to a faster disk, or pack small files into shards.",
		BoundByNetwork: "Bound by the network: read from a nearer store, or download the data (`feedtune probe " +
			"--or-download`).",
		BoundByShards: "Bound by too few shards: each has its worker, and cores are idle. Split the data " +
			"into more.",
		BoundByThreads: "Bound by thread oversubscription: the workers' own pools crowd the cores. Set " +
			"OMP_NUM_THREADS=1, and cv2.setNumThreads(0).",
		BoundByEpochStarts: "Bound by the starts of its epochs: set persistent_workers=True, or make the " +
			"epochs longer.",
		BoundByWorkers: "Bound by too few workers, while cores are idle: give the loader more, or make the costliest " +
			"line cheaper.",
		BoundByMainProcess: "Bound by the main process, while the workers idle: move its work on the batches into " +
			"them, and send few large tensors, not many small objects.",
	}[d.Bottleneck]
	if d.Bottleneck == BoundByEpochStarts && s.Profiled.Persists {
		text = "Bound by the starts of its epochs, although its workers persist: they are slow to start, or a " +
			"shuffle buffer fills anew. Make the epochs longer."
	}
	if s.Live != nil && s.Live.IsWatched && d.Bottleneck != BoundByStep {
		text += " `feedtune run --live` applies what it safely can."
	}
	switch {
	case d.Bottleneck == BoundByStep:
	case d.Ceiling == 0:
		text += " There is no step to compare with; --step says how much is left to gain."
	case d.CoresNeeded > 0:
		text += fmt.Sprintf(" The step could consume %.1fx as many samples, and loading them would take about %s.",
			d.LeftToGain, english.Plural(int(d.CoresNeeded), "core", ""))
	default:
		text += fmt.Sprintf(" The step could take %.1fx as much.", d.LeftToGain)
	}
	return text
}
