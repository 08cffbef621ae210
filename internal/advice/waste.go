package advice

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// The kinds of waste.
const (
	SameFile      = "same_file"
	ExcessReading = "excess_reading"
	FloatBatches  = "float_batches"
	CopyOnWrite   = "copy_on_write"
	TooFewCores   = "too_few_cores"
)

const (
	// Waste is worth naming from this share of the loading, or of the time.
	wasteShare = 0.15
	// A line reads too much from this many times what a sample delivers, and this many bytes.
	excessRatio, leastExcessBytes = 8, 256 << 10
	// Python itself makes a worker copy about a fifth of this.
	leastCopiedBytes = 128 << 20
)

// costlyLines says what the job would gain if each of those took no time.
func (s *review) costlyLines(d *studies.Diagnosis, profile probe.Profile) (lines []studies.CostlyLine) {
	best := s.Best
	workers, starting := float64(best.Config.Int(probe.Workers)*max(1, s.Ranks)), d.Split[probe.Starting]
	for _, line := range profile.Lines {
		period := 1 - line.Share*(best.WaitShare-starting)
		if workers > 0 { // the step, the workers or the cores bound it
			step := 1 - best.WaitShare + d.Split[probe.Receiving]
			cores := best.Cores - line.CPUShare*min(best.Cores, workers*profile.CPUShare)
			period = starting + max(step, (1-starting)*(1-line.Share), cores/s.FreeCores()-starting)
		}
		lines = append(lines, studies.CostlyLine{
			Where: line.Where, Source: line.Source, Share: line.Share, Gain: 1 / min(1, max(period, 0.01)),
			Waste: wasteOf(line, profile),
		})
	}
	return lines
}

func wasteOf(line probe.Line, profile probe.Profile) string {
	switch {
	case line.Share < wasteShare:
	case line.SameFile != "":
		return SameFile
	case line.SampleBytes > max(leastExcessBytes, excessRatio*profile.SampleBytes):
		return ExcessReading
	}
	return ""
}

// waste recognises the usual kinds, and gives the remedy for each.
func (s *review) waste(d *studies.Diagnosis, profile probe.Profile) (found []probe.Warning) {
	add := func(code, format string, values ...any) {
		found = append(found, probe.Warning{Code: code, Message: fmt.Sprintf(format, values...)})
	}
	for _, line := range profile.Lines {
		switch wasteOf(line, profile) {
		case SameFile:
			add(SameFile, "Read %s once, such as in the dataset's __init__, and not at %s.", line.SameFile, line.Where)
		case ExcessReading:
			add(ExcessReading, "%s reads %s for each sample of %s. Read only the part that a sample needs, as "+
				"np.load does with mmap_mode=\"r\", or store the data at the size that the job uses.", line.Where,
				humanize.IBytes(uint64(line.SampleBytes)), humanize.IBytes(uint64(profile.SampleBytes)))
		}
	}
	if moving := d.Split[probe.Collating] + d.Split[probe.Receiving]; profile.HasByteFloats && moving > wasteShare {
		add(FloatBatches, "The batches hold float images of 256 levels at most. Keep them as uint8, which is a "+
			"quarter of the bytes to collate and send, and convert them in the step.")
	}
	if copied := s.Profiled.CopiedBytes; copied > leastCopiedBytes {
		add(CopyOnWrite, "Each worker has copied up to %s of the job's memory, since reading a Python object writes "+
			"to it. Keep the dataset's long lists in NumPy arrays or Arrow tables.", humanize.IBytes(uint64(copied)))
	}
	machine := s.Host
	isFull := s.Best.Cores > supply.FullCores*s.FreeCores()
	if isFull && d.Bottleneck == BoundByCPU && d.CoresNeeded > machine.Cores {
		remedy := "Run it on a machine with more."
		if float64(machine.MachineCores) > machine.Cores {
			remedy = fmt.Sprintf("The machine has %d, so raise the job's %s limit.", machine.MachineCores,
				machine.CoresLimit)
		}
		add(TooFewCores, "The job fills all of its %.3g cores. %s", machine.Cores, remedy)
	}
	return found
}
