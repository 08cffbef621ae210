package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Go can run no code between fork and exec. So this binary starts itself again
// as a helper, which sets the protection up and then becomes the program.
func init() {
	text, isHelper := os.LookupEnv(helperVariable)
	if !isHelper {
		return
	}
	runtime.LockOSThread() // capabilities and Landlock belong to one thread
	if err := help(text); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func help(text string) error {
	var o policy
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return err
	}
	protect := map[string]func(policy) error{Overlay: overlayEverything, Landlock: refuseWrites}[o.Kind]
	if protect != nil {
		if err := protect(o); err != nil {
			return err
		}
	}
	if o.Supervised {
		if err := submit(o); err != nil {
			return err
		}
	}
	if o.Program == "" {
		if errors.Is(unix.Access(".", unix.W_OK), unix.EROFS) {
			fmt.Print(readOnlyHere)
		}
		_, _ = os.Stdout.Close(), os.Stderr.Close() // which tells the parent that it is ready
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}
	if err := os.Unsetenv(helperVariable); err != nil {
		return err
	}
	return fmt.Errorf("cannot run %s: %w", o.Program, syscall.Exec(o.Program, os.Args, os.Environ()))
}

func throughHelper(cmd *exec.Cmd, withNamespaces bool) error {
	cmd.Path = "/proc/self/exe"
	if !withNamespaces {
		return nil
	}
	same := func(id int) []syscall.SysProcIDMap {
		return []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: same(os.Geteuid()),
		GidMappings: same(os.Getegid()),
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN},
	}
	if os.Geteuid() == 0 { // root must keep its access to other users' data
		cmd.SysProcAttr.UidMappings, cmd.SysProcAttr.GidMappings =
			knownIDs("uid_map", same(0)), knownIDs("gid_map", same(os.Getegid()))
	}
	return nil
}

// knownIDs maps every id of the present namespace to itself.
func knownIDs(file string, fallback []syscall.SysProcIDMap) []syscall.SysProcIDMap {
	table, err := os.Open("/proc/self/" + file)
	if err != nil {
		return fallback
	}
	defer table.Close()
	var ids []syscall.SysProcIDMap
	for {
		var inside, outside, size int
		if _, err := fmt.Fscan(table, &inside, &outside, &size); err != nil {
			return ids
		}
		ids = append(ids, syscall.SysProcIDMap{ContainerID: inside, HostID: inside, Size: size})
	}
}
