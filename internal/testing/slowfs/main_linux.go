package slowfs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// Main is the command `slowfs SOURCE TARGET LATENCY COMMAND...`. It runs the command while the folder is mounted, and
// then prints the counts. Under `unshare -Urm` it needs no root, and leaves no mount behind.
func Main() {
	latency, err := time.ParseDuration(os.Args[3])
	var mount *Mount
	if err == nil {
		mount, err = New(os.Args[1], os.Args[2], latency)
	}
	if err == nil {
		cmd := exec.CommandContext(context.Background(), os.Args[4], os.Args[5:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		err = cmd.Run()
		fmt.Fprintf(os.Stderr, "slowfs: %d opens, %d MiB, %d at once\n",
			mount.Opens.Load(), mount.Bytes.Load()>>20, mount.MostAtOnce.Load())
		_ = mount.Unmount() // a helper of the job may still be ending
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "slowfs:", err)
		os.Exit(1)
	}
}
