package live

import (
	"encoding/json"
	"net"
	"time"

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
	Settings     Settings `json:"settings"`
	Stream       bool     `json:"stream"`
	EpochBatches int      `json:"epoch_batches"`
	// Of a batch's BatchBytes, its Tensors hold TensorBytes.
	BatchBytes  int64 `json:"batch_bytes"`
	TensorBytes int64 `json:"tensor_bytes"`
	Tensors     int64 `json:"tensors"`
}

// A lost says that the loader has left some settings by itself. Without a Cause, the job's own met the same error.
type lost struct {
	Settings Settings `json:"settings"`
	Fallback Settings `json:"fallback"`
	Cause    string   `json:"cause"`
}

// A kept says that the loader takes no further change.
type kept struct {
	Settings Settings `json:"settings"`
	Reason   string   `json:"reason"`
}

type ended struct{}

var events = map[string]func() any{
	"hello": func() any { return &hello{} }, "report": func() any { return &Report{} }, "lost": func() any { return &lost{} },
	"kept": func() any { return &kept{} }, "compared": func() any { return &probe.Comparison{} }, "ended": func() any { return &ended{} },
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
	Op       string   `json:"op"`
	Settings Settings `json:"settings"`
	// Fallback is for when their workers die.
	Fallback Settings `json:"fallback"`
	InTurn   bool     `json:"in_turn"`
}

type check struct {
	Op       string   `json:"op"`
	Settings Settings `json:"settings"`
	// Knob, if set, is the added one to check alone.
	Knob    string  `json:"knob"`
	Seconds float64 `json:"seconds"`
}

type say struct {
	Op   string `json:"op"`
	Text string `json:"text"`
}

// send drops a command that a loader has no room for, which one that is not being read may not.
func send(link net.Conn, command any) {
	packet, _ := json.Marshal(command) // of plain values
	_ = link.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
	_, _ = link.Write(packet)
}
