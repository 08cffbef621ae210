package child

import "os/exec"

// A lifeline does nothing on macOS, where a pipe cannot choose its signal.
type lifeline struct{}

func (*Scratch) attachLifeline(*exec.Cmd) lifeline { return lifeline{} }

func (lifeline) arm(int) {}

func (lifeline) release() {}
