package supply

import (
	"cmp"

	"github.com/feedtune/feedtune/probe"
)

const mostGuessed = 0.2

// A Probe is a measurement with its settings.
type Probe struct {
	Config probe.Config `json:"config"`
	probe.Measurement
}

// QueueOf gives a configuration without a prefetch PyTorch's.
func QueueOf(config probe.Config) Queue {
	return Queue{
		Workers:    config.Int(probe.Workers),
		Prefetch:   cmp.Or(config.Int(probe.Prefetch), 2),
		Persistent: config[probe.PersistentWorkers] == true,
	}
}

// Observation returns what the probe has shown, over all its ranks.
func (p Probe) Observation() Observation {
	period := 1 / p.Rate
	o := Observation{
		Queue: QueueOf(p.Config), Period: period, Step: (1 - p.WaitShare) * period, CPU: p.Cores * period,
		Receiving: p.HandoverShare * period, Starting: p.StartShare * period, Error: p.RelativeError,
	}
	// Where receiving was not measured, the short waits of a fast loader may have passed for it.
	if p.Symptoms.ReceivingShare == 0 && p.HandoverShare > mostGuessed {
		o.Receiving = 0
	}
	if p.BatchSamples > 0 {
		o.MostLoad = p.FirstBatchSeconds / p.BatchSamples
	}
	return o
}
