package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func output(t *testing.T, box *Sandbox, script string) string {
	t.Helper()
	cmd, err := box.Command([]string{"sh", "-c", script}, nil)
	must(t, err)
	text, _ := cmd.Output()
	return strings.Join(strings.Fields(string(text)), " ")
}

func TestTheTasksOfANodeShareTheirSharedMemory(t *testing.T) {
	t.Setenv("SLURM_STEP_NUM_TASKS", "2")
	t.Setenv("SLURM_JOB_ID", t.TempDir())
	staged := tempDirIn(t, sharedMemoryDir)
	file, segment := staged+".file", staged+".segment"
	must(t, os.WriteFile(staged+"/data", []byte("a "), 0o600), os.WriteFile(file, []byte("b "), 0o600))
	defer os.Remove(file)
	for _, kind := range []string{Overlay, Landlock} {
		one, err1 := New(kind, nil)
		other, err2 := New(kind, nil)
		must(t, err1, err2)
		device := output(t, one, "stat -c %d /dev/shm; echo c > "+segment+"; echo x > "+staged+"/data; echo x > "+file)
		if got := output(t, other, "cat "+staged+"/data "+file+" "+segment+"; stat -c %d /dev/shm"); got != "a b c "+
			device {
			t.Errorf("%s: the second task saw %q, and the first the device %s", kind, got, device)
		}
		dir := one.tasks.dir
		one.Close()
		_, whileInUse := os.Stat(filepath.Join(dir, filepath.Base(segment)))
		other.Close()
		_, afterwards := os.Stat(dir)
		if _, outside := os.Stat(segment); whileInUse != nil || afterwards == nil || outside == nil {
			t.Errorf("%s: in use %v, afterwards %v, outside %v", kind, whileInUse, afterwards, outside)
		}
	}
}

func TestRDMAKeepsItsCapability(t *testing.T) {
	defer func(usual func() bool) { needsLockedMemory = usual }(needsLockedMemory)
	needsLockedMemory = func() bool { return true }
	staged := tempDirIn(t, sharedMemoryDir)
	box, err := New("", nil)
	must(t, err)
	defer box.Close()
	own, _ := os.Readlink("/proc/self/ns/user")
	got := output(t, box, "readlink /proc/self/ns/user; touch "+staged+"/new; ls "+staged)
	if box.Kind != Landlock || got != own {
		t.Errorf("under %s the program saw %q, and this process is in %s", box.Kind, got, own)
	}
}
