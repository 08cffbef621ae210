package probe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/feedtune/feedtune/internal/base/redact"
)

// Stacks sums up the sampled stacks of one process, or of some batches.
type Stacks struct {
	IsWorker bool       `json:"worker"`
	Rows     []StackRow `json:"rows"`
	Opens    []struct {
		Path  string `json:"path"`
		Place *Place `json:"place"`
		Count int    `json:"count"`
	} `json:"opens"`
	Samples       int     `json:"samples"`
	BytesRead     int64   `json:"bytes_read"`
	SampleBytes   float64 `json:"sample_bytes"`
	HasByteFloats bool    `json:"has_byte_floats"`
	// OwnCPU is the part of the process's CPU seconds that the sampled thread had.
	CPU    float64 `json:"cpu"`
	OwnCPU float64 `json:"own_cpu"`
}

// A Place is a line of the user's.
type Place struct {
	File      string `json:"file"`
	Function  string `json:"function"`
	FirstLine int    `json:"first_line"`
	Line      int    `json:"line"`
	Source    string `json:"source"`
}

// A StackRow is the time at one innermost line, under one of the user's.
type StackRow struct {
	// Stage is what the names in the stack suggest. It may also be "idle" or Receiving.
	Stage     string  `json:"stage"`
	Innermost string  `json:"innermost"`
	Place     *Place  `json:"place"`
	Seconds   float64 `json:"seconds"`
	Blocked   float64 `json:"blocked"`
}

const (
	// This many of the user's lines and functions are named, if they have that share.
	costliest, noticeable = 3, 0.05
	// A line that is blocked for this share of its time waits for data, whatever it is called.
	mostlyBlocked = 0.6
	// A file that is opened is read within this many further lines.
	readingLines = 3
)

// settled merges the rows, and gives each its final stage. That is "" for one that is no work.
func settled(all []Stacks, isWorker bool) []StackRow {
	type key struct {
		stage, innermost string
		place            Place
	}
	var rows []StackRow
	places := map[key]int{}
	for _, stacks := range all {
		for _, row := range stacks.Rows {
			k := key{row.Stage, row.Innermost, *cmp.Or(row.Place, &Place{})}
			if i, isKnown := places[k]; isKnown && stacks.IsWorker == isWorker {
				rows[i].Seconds, rows[i].Blocked = rows[i].Seconds+row.Seconds, rows[i].Blocked+row.Blocked
			} else if stacks.IsWorker == isWorker {
				places[k], rows = len(rows), append(rows, row)
			}
		}
	}
	for i, row := range rows {
		if isBlocked := row.Blocked >= mostlyBlocked*row.Seconds; row.Stage == "idle" ||
			isBlocked && row.Stage == Receiving {
			rows[i].Stage = ""
		} else if isBlocked {
			rows[i].Stage = Reading
		}
	}
	return rows
}

// ProfileOf sums those of all processes up.
func ProfileOf(all []Stacks) Profile {
	p, samples, cpu, ownCPU, bytes := Profile{Seconds: map[string]float64{}}, 0, 0.0, 0.0, 0.0
	hasWorkers := slices.ContainsFunc(all, func(s Stacks) bool { return s.IsWorker })
	for _, stacks := range all {
		if stacks.IsWorker == hasWorkers { // the main process reads the batches again
			bytes += float64(stacks.BytesRead)
		}
		samples, p.SampleBytes = samples+stacks.Samples, cmp.Or(stacks.SampleBytes, p.SampleBytes)
		if p.HasByteFloats = p.HasByteFloats || stacks.HasByteFloats; stacks.IsWorker {
			cpu, ownCPU = cpu+stacks.CPU, ownCPU+stacks.OwnCPU
		}
	}
	p.PoolShare = max(0, cpu-ownCPU) / max(cpu, instant)
	byPlace, loadingCPU := map[Place]cost{}, 0.0
	for _, isWorker := range []bool{false, true} {
		var seconds, idle, receiving float64
		for _, row := range settled(all, isWorker) {
			switch seconds += row.Seconds; row.Stage {
			case "":
				idle += row.Seconds
			case Receiving:
				receiving += row.Seconds
			default:
				p.Seconds[row.Stage], loadingCPU = p.Seconds[row.Stage]+row.Seconds, loadingCPU+row.Seconds-row.Blocked
				if row.Place != nil {
					byPlace[*row.Place] = byPlace[*row.Place].with(row)
				}
			}
		}
		if seconds = max(seconds, instant); isWorker {
			p.WorkersIdle = idle / seconds
		} else if hasWorkers {
			p.MainBusy, p.ReceivingShare = max(0, 1-idle/seconds), receiving/seconds
		}
	}
	p.CPUShare = loadingCPU / max(p.Work(), instant)
	p.addLines(byPlace, loadingCPU, bytes/float64(max(1, samples)), reopened(all, samples))
	return p
}

// A cost has all the seconds of a line, those in which it was not blocked, and those of reading.
type cost struct{ Seconds, CPU, Reading float64 }

func (c cost) with(row StackRow) cost {
	if row.Stage == Reading {
		c.Reading += row.Seconds
	}
	return cost{c.Seconds + row.Seconds, c.CPU + row.Seconds - row.Blocked, c.Reading}
}

const instant = 1e-9

// reopened returns the files that are opened for nearly every sample, by the line that does it.
func reopened(all []Stacks, samples int) map[Place]string {
	const leastSamples, nearlyEvery = 4, 0.7
	type key struct {
		path  string
		place Place
	}
	counts, found := map[key]int{}, map[Place]string{}
	for _, stacks := range all {
		for _, open := range stacks.Opens {
			k := key{open.Path, *cmp.Or(open.Place, &Place{})}
			if counts[k] += open.Count; float64(counts[k]) >= max(leastSamples, nearlyEvery*float64(samples)) {
				found[k.place] = redact.Text(k.path)
			}
		}
	}
	return found
}

func (p *Profile) addLines(byPlace map[Place]cost, cpu, bytes float64, files map[Place]string) {
	byFunction := map[string]float64{}
	places := slices.SortedFunc(maps.Keys(byPlace), func(a, b Place) int {
		return cmp.Compare(byPlace[b].Seconds, byPlace[a].Seconds)
	})
	// Bytes are counted for a process, and not for a line, so only the line that reads the longest is charged.
	longest := 0.0
	for _, sum := range byPlace {
		longest = max(longest, sum.Reading)
	}
	for _, place := range places {
		sum := byPlace[place]
		byFunction[fmt.Sprintf("%s (%s:%d)", place.Function, place.File, place.FirstLine)] += sum.Seconds
		line := Line{
			Where: redact.Text(fmt.Sprintf("%s:%d", place.File, place.Line)), Source: redact.Code(place.Source),
			Share: sum.Seconds / p.Work(), CPUShare: sum.CPU / max(cpu, instant),
		}
		if sum.Reading == longest {
			line.SampleBytes = bytes * sum.Reading / max(p.Seconds[Reading], instant)
		}
		for opening, path := range files {
			after := place.Line - opening.Line
			if opening.File == place.File && opening.FirstLine == place.FirstLine && 0 <= after &&
				after <= readingLines {
				line.SameFile = path
				delete(files, opening)
			}
		}
		if line.Share >= noticeable && len(p.Lines) < costliest {
			p.Lines = append(p.Lines, line)
		}
	}
	for name, seconds := range byFunction {
		if share := seconds / p.Work(); share >= noticeable {
			p.Functions = append(p.Functions, Function{Name: redact.Text(name), Share: share})
		}
	}
	slices.SortFunc(p.Functions, func(a, b Function) int { return cmp.Compare(b.Share, a.Share) })
	p.Functions = p.Functions[:min(costliest, len(p.Functions))]
}
