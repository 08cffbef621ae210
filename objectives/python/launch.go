package python

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var (
	launcher = regexp.MustCompile(
		`(^|/)(torchrun|torch\.distributed\.(run|launch)|accelerate([.-]\S+)?|deepspeed|fabric)$`)
	launchersEnd = regexp.MustCompile(`\.(py|sh)$|^(-m|--module|--no[_-]python)$`)
	places       = regexp.MustCompile(` --((node|machine)[_-]rank|(master|local)[_-](addr|port)|` +
		`main[_-]process[_-](ip|port)|rdzv[_-](endpoint|id))[ =]\S+`)
	severalNodes = regexp.MustCompile(` --(nnodes|num[_-]machines|num[_-]nodes)[ =](\d+:)?([2-9]|\d\d)`)
)

// launcherFlags returns the words between each launcher and its script. Those after it are the script's own.
func launcherFlags(command []string) string {
	flags, inLauncher, previous := "", false, ""
	for word := range strings.FieldsSeq(strings.Join(command, " ")) { // a shell's script is one argument
		isValue := strings.HasPrefix(previous, "--") && !strings.Contains(previous, "=") // as in --strategy deepspeed
		inLauncher = inLauncher && !launchersEnd.MatchString(word) || !isValue && launcher.MatchString(word)
		if inLauncher {
			flags += " " + word
		}
		previous = word
	}
	return flags
}

// HasPeers reports whether other feedtunes start other ranks of the same job: by its launcher's flags, or as further
// tasks of srun.
func HasPeers(command []string) bool {
	tasks, _ := strconv.Atoi(os.Getenv("SLURM_STEP_NUM_TASKS"))
	return tasks > 1 || severalNodes.MatchString(launcherFlags(command))
}

// WithoutPlaces returns a command without the launcher's flags that differ from node to node, or from one allocation to
// the next.
func WithoutPlaces(command []string) string {
	text := " " + strings.Join(command, " ")
	for _, flag := range places.FindAllString(launcherFlags(command), -1) {
		text = strings.Replace(text, flag, "", 1)
	}
	return text
}

// isPython reports whether a program is an interpreter, or a script for one.
func isPython(name string) bool {
	path, err := exec.LookPath(name)
	if err != nil || strings.HasPrefix(filepath.Base(path), "python") {
		return true // a missing program is reported when it is started
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 256)
	n, _ := file.Read(start)
	first, _, _ := bytes.Cut(start[:n], []byte("\n"))
	return bytes.HasPrefix(first, []byte("#!")) && bytes.Contains(first, []byte("python"))
}
