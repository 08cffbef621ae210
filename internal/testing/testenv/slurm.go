package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const slurmConf = `ClusterName=t
SlurmctldHost=HOST(127.0.0.1)
SlurmctldPort=%d
SlurmUser=USER
SlurmdUser=USER
AuthInfo=socket=DIR/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/%%n
SlurmctldPidFile=DIR/ctld.pid
SlurmdPidFile=DIR/%%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
DefMemPerCPU=100
MailProg=/bin/true
NodeName=n1 NodeHostname=HOST NodeAddr=127.0.0.1 Port=%d CPUs=2 RealMemory=2000
NodeName=n2 NodeHostname=HOST NodeAddr=127.0.0.1 Port=%d CPUs=2 RealMemory=2000
PartitionName=p Nodes=n1,n2 Default=YES PriorityTier=1
PartitionName=urgent Nodes=n1,n2 PriorityTier=2 PreemptMode=OFF
`

// StartSlurm starts a real Slurm on loopback, which ends with the test, and returns the variables for its clients.
// It has the nodes n1 and n2, the default partition p, and the partition urgent, which preempts it.
func StartSlurm(t testing.TB) map[string]string {
	t.Helper()
	programs := filepath.Dir(Tool(t, "debian/run/slurmctld"))
	// The test's own folder is too long for a socket's name.
	dir, err := os.MkdirTemp("", "slurm")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	hostname, _ := os.Hostname()
	hostname, _, _ = strings.Cut(hostname, ".")
	me, _ := user.Current()
	conf := filepath.Join(dir, "slurm.conf")
	text := strings.NewReplacer("HOST", hostname, "USER", me.Username, "DIR",
		dir).Replace(fmt.Sprintf(slurmConf, FreePort(t), FreePort(t), FreePort(t)))
	if plugins, _ := filepath.Glob(programs + "/../usr/lib/*/slurm-wlm"); plugins != nil {
		text += "PluginDir=" + plugins[0] + "\n"
	}
	if err := errors.Join(os.WriteFile(conf, []byte(text), 0o600),
		os.WriteFile(dir+"/munge.key", []byte(rand.Text()+rand.Text()), 0o600), os.Mkdir(dir+"/state",
			0o700)); err != nil {
		t.Fatal(err)
	}
	command := func(line string) *exec.Cmd {
		words := strings.Fields(strings.NewReplacer("DIR", dir, "BIN", programs).Replace(line))
		cmd := exec.CommandContext(context.WithoutCancel(t.Context()), filepath.Join(programs, words[0]), words[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "SLURM_CONF="+conf)
		return cmd
	}
	start := func(line string) {
		daemon := command(line)
		if err := daemon.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = daemon.Process.Signal(syscall.SIGTERM), daemon.Wait() })
	}
	await := func(line, want string) {
		var output []byte
		for began := time.Now(); time.Since(began) < 30*time.Second; {
			if output, err = command(line).CombinedOutput(); err == nil && strings.TrimSpace(string(output)) == want {
				return
			}
			time.Sleep(100 * time.Millisecond)
		}
		t.Fatalf("%s: %v: %s", line, err, output)
	}
	start("munged -F -f --socket=DIR/munge.sock --key-file=DIR/munge.key --pid-file=DIR/munge.pid " +
		"--seed-file=DIR/munge.seed")
	await("munge --socket=DIR/munge.sock --no-input --output=DIR/credential", "")
	start("slurmctld -D")
	start("slurmd -D -d BIN/slurmstepd -N n1")
	start("slurmd -D -d BIN/slurmstepd -N n2")
	await("sinfo -h -p p -o %T", "idle")
	t.Cleanup(func() { // a job would outlive its daemon
		_ = command("scancel --user=" + me.Username).Run()
		await("squeue -h -t running,completing", "")
	})
	// Its commands come after the feedtune under test, and before a Slurm of the system.
	return map[string]string{"SLURM_CONF": conf, "PATH": strings.Replace(os.Getenv("PATH"), ":", ":"+programs+":", 1)}
}
