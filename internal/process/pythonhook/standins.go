package pythonhook

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/process/become"
)

// standInsFolder holds a link to this binary under the name of each program through which a wrapper starts Python.
// A shell script in its place would drop variables such as a.b, and exported functions. trap.bash knows this name.
const standInsFolder = "feedtune-stand-ins"

// `which` is among them so that it searches PATH without the stand-ins.
var standIns = strings.Fields("python python3 python3.9 python3.10 python3.11 python3.12 python3.13 python3.14 " +
	"torchrun accelerate deepspeed fabric uv poetry pixi which")

// presentStandIns leaves out the programs that are absent, since a wrapper may test for them.
func presentStandIns() []string {
	return slices.DeleteFunc(slices.Clone(standIns), func(name string) bool {
		_, err := become.Find(name)
		return err != nil
	})
}

// Started as a stand-in, this binary puts the hook back on PYTHONPATH and becomes the next program of its name.
func init() {
	name := filepath.Base(os.Args[0])
	if !slices.Contains(standIns, name) {
		return
	}
	isOurs := func(dir string) bool { return filepath.Base(dir) == standInsFolder }
	path := filepath.SplitList(os.Getenv("PATH"))
	candidates := append([]string{filepath.Dir(os.Args[0])}, path...)
	place := slices.IndexFunc(candidates, isOurs)
	if place < 0 {
		return
	}
	hook := filepath.Dir(filepath.Clean(candidates[place]))
	// The folder leaves PATH for good: Python looks for itself there, and a version manager's shim for the next one.
	err := os.Setenv("PATH", strings.Join(slices.DeleteFunc(path, isOurs), ":"))
	if err == nil {
		err = become.Program(append([]string{name}, os.Args[1:]...), []string{"PYTHONPATH=" + withHook(hook)})
	}
	fmt.Fprintln(os.Stderr, "feedtune:", err)
	const notFound = 127 // as from a shell
	os.Exit(notFound)
}
