package become

// int feedtune_was_ignored(int number);
// void feedtune_restore_inherited(void);
import "C"

import "syscall"

// WasIgnored reports whether this process was started with the signal ignored.
func WasIgnored(number syscall.Signal) bool { return C.feedtune_was_ignored(C.int(number)) != 0 }

func restoreInherited() { C.feedtune_restore_inherited() }
