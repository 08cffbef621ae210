package probe

import (
	"fmt"

	"github.com/feedtune/feedtune/internal/host"
)

// A MemoryGuard tells when a probe must end so that the machine keeps some memory. Measure has one of its own.
type MemoryGuard struct {
	// reserve is the memory that is left to the rest of the machine.
	reserve, lastSpare int64
}

// NewMemoryGuard takes the memory as it is now.
func NewMemoryGuard() *MemoryGuard {
	spare, total := host.SpareMemory()
	return &MemoryGuard{reserve: min(max(total/20, 128<<20), 4<<30, spare/4), lastSpare: spare}
}

// Check is for several calls a second. It fails while a kill still has time to work, even if the loader keeps growing
// as fast.
func (g *MemoryGuard) Check() *Failure {
	spare, total := host.SpareMemory()
	drop := max(0, g.lastSpare-spare)
	g.lastSpare = spare
	if total == 0 || spare-3*drop >= g.reserve {
		return nil
	}
	return &Failure{Code: OutOfMemory,
		Message: fmt.Sprintf(
			"the probe was ended with %s of memory left, before the kernel would have killed a process",
			host.Memory.Format(spare))}
}
