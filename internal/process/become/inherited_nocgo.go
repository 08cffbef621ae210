//go:build !cgo

package become

import (
	"os/signal"
	"syscall"
)

// Without C, these two are all that Go's runtime tells of what the process inherited.
var ignored = map[syscall.Signal]bool{
	syscall.SIGHUP: signal.Ignored(syscall.SIGHUP),
	syscall.SIGINT: signal.Ignored(syscall.SIGINT),
}

// WasIgnored reports whether this process is known to have been started with the signal ignored.
func WasIgnored(number syscall.Signal) bool { return ignored[number] }

func restoreInherited() {
	for number, wasIgnored := range ignored {
		if wasIgnored {
			signal.Ignore(number)
		}
	}
}
