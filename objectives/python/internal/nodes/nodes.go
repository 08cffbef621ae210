// Package nodes links the feedtunes of one job that spans several nodes. The one with rank 0 leads the
// study. Each of the others starts and stops its part of the job when told to, and relays its ranks.
package nodes

import (
	"bufio"
	"encoding/json"
	"net"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/objectives/python/internal/agent"
	"github.com/feedtune/feedtune/probe"
)

// patience bounds each wait for another feedtune.
const patience = 20 * time.Second

// An Invitation travels through the job's torch.distributed store. Its Token is never stored or shown.
type Invitation struct {
	Address string `json:"address"`
	Token   string `json:"token"`
}

// A Meeting is what an agent tells its feedtune once the ranks have joined each other.
type Meeting struct {
	// Feedtunes is how many the job has, or 0 if some rank has none.
	Feedtunes int `json:"feedtunes"`
	// NodeRank is torchrun's number for this node, or "". Host is where the job reaches rank 0.
	NodeRank string `json:"node_rank"`
	Host     string `json:"host"`
	// Invitation is nil for rank 0, which asks for one.
	Invitation *Invitation `json:"invitation"`
}

// hello opens each connection to the leader. Start is 0 for a follower's own, and counts the job's starts for a rank's.
type hello struct {
	Token, Node string
	Start       int
}

// An Order is for a follower. With neither field it says to stop the job.
type Order struct {
	Start *agent.Aim
	Done  bool
}

// A report is from a follower. With no field it says that the job was stopped.
type report struct {
	Use   *host.Resources
	Ended bool
	// Failure is nil if the job came to its end.
	Failure *probe.Failure
}

// A link carries JSON lines, and then perhaps an agent's.
type link struct {
	net.Conn
	lines *bufio.Reader
}

func newLink(connection net.Conn) link {
	return link{connection, bufio.NewReaderSize(connection, 1<<18)}
}

func (l link) Read(into []byte) (int, error) { return l.lines.Read(into) }

func (l link) send(message any) error { return json.NewEncoder(l.Conn).Encode(message) }

func (l link) receive(message any) error {
	line, err := l.lines.ReadSlice('\n')
	if err != nil {
		return err
	}
	return json.Unmarshal(line, message)
}
