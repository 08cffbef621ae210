package host

import "time"

// Usage is what a loader took from the machine while it was measured.
type Usage struct {
	// Cores is the mean number of busy cores. 0 means that it was not measured.
	Cores float64 `json:"cores,omitempty"`
	// OtherCores is the mean number of cores that other jobs kept busy, out of
	// the AllowedCores on which this process can be scheduled.
	OtherCores   float64 `json:"other_cores,omitempty"`
	AllowedCores int     `json:"allowed_cores,omitempty"`
	// ReadBytes is what the loader read. DiskBytes is what came from a block device.
	ReadBytes int64 `json:"read_bytes,omitempty"`
	DiskBytes int64 `json:"disk_bytes,omitempty"`
	// Resources holds the peaks, with the queues full.
	Resources Resources `json:"resources,omitzero"`
}

// Cache says whether the reads were served by the page cache: "warm", "cold" or
// "mixed", or "" if too little was read to tell.
func (u Usage) Cache() string {
	const enough = 1 << 20
	switch {
	case max(u.ReadBytes, u.DiskBytes) < enough:
		return ""
	case u.DiskBytes < u.ReadBytes/10:
		return "warm"
	case u.DiskBytes > u.ReadBytes*2/3:
		return "cold"
	}
	return "mixed"
}

// Taken returns how many cores of a budget other jobs held. On a large machine
// they take none while enough cores are idle.
func (u Usage) Taken(budget float64) float64 {
	return max(0, u.OtherCores-max(0, float64(u.AllowedCores)-budget))
}

type counters struct {
	at time.Time
	// CPU seconds of the watched tree, of that tree and this process, and of all
	// processes on the allowed cores.
	tree, ours, everyone float64
	allowedCores         int
	readBytes, diskBytes int64
}

// A Meter measures a process and its descendants between Start and Stop.
type Meter struct {
	pid     int
	from    counters
	started bool
}

// NewMeter returns a Meter for the tree under pid.
func NewMeter(pid int) *Meter { return &Meter{pid: pid} }

// Start takes the first reading.
func (m *Meter) Start() { m.from, m.started = readCounters(m.pid) }

// Stop returns the usage since Start, or none where it cannot be measured.
func (m *Meter) Stop() Usage {
	const shortest = 0.08 // the kernel counts CPU time in ticks of 10 ms
	to, ok := readCounters(m.pid)
	seconds := to.at.Sub(m.from.at).Seconds()
	if !ok || !m.started || seconds < shortest {
		return Usage{}
	}
	return Usage{
		Cores:        max(0.01, (to.tree-m.from.tree)/seconds),
		OtherCores:   max(0, ((to.everyone-m.from.everyone)-(to.ours-m.from.ours))/seconds),
		AllowedCores: to.allowedCores,
		ReadBytes:    max(0, to.readBytes-m.from.readBytes),
		DiskBytes:    max(0, to.diskBytes-m.from.diskBytes),
	}
}
