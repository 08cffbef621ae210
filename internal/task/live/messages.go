package live

import (
	"encoding/json"
	"net"
	"time"

	"github.com/feedtune/feedtune/internal/decide/online"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
)

// The messages are JSON objects, one in each packet. python/feedtune_agent/protocol.py has their other side.

// A hello opens the link of one loader of one rank, at its first batch.
type hello struct {
	PID   int          `json:"pid"`
	Rank  int          `json:"rank"`
	Found python.Found `json:"found"`
	// Settings are those that it has begun with.
	Settings online.Settings `json:"settings"`
	// Offers names the extra knobs that could do something for it.
	Offers []string `json:"offers"`
	// FixedWorkers says that other workers would give other batches.
	FixedWorkers bool `json:"fixed_workers"`
	// CanPersist says that lasting workers can stand in for those that the job starts for each pass.
	CanPersist bool `json:"can_persist"`
	// Run tells apart the `feedtune run` commands of one job, such as the tasks of srun.
	Run          string `json:"run"`
	EpochBatches int    `json:"epoch_batches"`
	BatchBytes   int64  `json:"batch_bytes"`
	Tensors      int64  `json:"tensors"`
}

// A lost says that a knob of some settings has failed an audit, and that the loader has left them.
type lost struct {
	Settings online.Settings `json:"settings"`
	Fallback online.Settings `json:"fallback"`
}

// A kept says that the loader has its own settings again, and takes no further change.
type kept struct {
	Reason string `json:"reason"`
}

// A paused says why batches keep failing their validation. Without a Reason, they pass again.
type paused struct {
	Reason string `json:"reason"`
}

type ended struct{}

var events = map[string]func() any{
	"hello": func() any { return &hello{} }, "report": func() any { return &online.Report{} }, "lost": func() any {
		return &lost{}
	},
	"profile": func() any { return &probe.Stacks{} },
	"kept":    func() any { return &kept{} }, "paused": func() any { return &paused{} }, "ended": func() any {
		return &ended{}
	},
}

// decode returns nil for what is no event.
func decode(packet []byte) any {
	var head struct{ Event string }
	if json.Unmarshal(packet, &head) != nil || events[head.Event] == nil {
		return nil
	}
	if event := events[head.Event](); json.Unmarshal(packet, event) == nil {
		return event
	}
	return nil
}

type change struct {
	Op       string          `json:"op"`
	Settings online.Settings `json:"settings"`
}

type say struct {
	Op   string `json:"op"`
	Text string `json:"text"`
}

// send drops a command that a loader has no room for, which one that is not being read may not.
func send(link net.Conn, command any) (isSent bool) {
	packet, _ := json.Marshal(command) // of plain values
	_ = link.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
	_, err := link.Write(packet)
	return err == nil
}
