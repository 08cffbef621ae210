package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/feedtune/feedtune/internal/testing/slowfs"
	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"feedtune": main, "slowfs": slowfs.Main})
}

// scripts says how to run files of testscript.
type scripts struct {
	// environment is the folder of its Python among the tools, if that is not venv.
	environment string
	variables   map[string]string
	// sideBySide is for scripts whose jobs mostly sleep, and that do not measure the cores.
	sideBySide bool
}

// scriptT keeps the log of a script that passes short, and lets scripts take turns.
type scriptT struct {
	*testing.T
	sideBySide bool
}

func (scriptT) Verbose() bool { return false }

func (s scriptT) Parallel() {
	if s.sideBySide {
		s.T.Parallel()
	}
}

func (s scriptT) Run(name string, run func(testscript.T)) {
	s.T.Run(name, func(t *testing.T) { run(scriptT{t, s.sideBySide}) })
}

func (s scripts) run(t *testing.T, patterns ...string) {
	python := testenv.Tool(t, cmp.Or(s.environment, "venv")+"/bin/python")
	var files []string
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern + ".txtar")
		if files = append(files, matches...); matches == nil {
			t.Fatal("no script matches", pattern)
		}
	}
	testscript.RunT(scriptT{t, s.sideBySide}, testscript.Params{
		Files:               files,
		RequireExplicitExec: true,
		ContinueOnError:     testenv.All, // a second run of those would take minutes
		Condition: func(name string) (bool, error) {
			if name != "side-by-side" {
				return false, fmt.Errorf("there is no condition %q", name)
			}
			return s.sideBySide, nil
		},
		Setup: func(env *testscript.Env) error {
			for name, value := range s.variables {
				env.Setenv(name, value)
			}
			env.Setenv("REPO", testenv.Path("."))
			env.Setenv("PHOTOS", testenv.Path("landscapes/photos.json"))
			env.Setenv("PYTHON", python)
			env.Setenv("VIRTUAL_ENV", filepath.Dir(filepath.Dir(python)))
			env.Setenv("XDG_DATA_HOME", filepath.Join(env.WorkDir, "data"))
			env.Setenv("HOME", filepath.Join(env.WorkDir, ".home"))
			env.Setenv("PATH", filepath.Dir(python)+":"+env.Getenv("PATH"))
			env.Setenv("SCRIPTS", testenv.Path("cmd/feedtune/testdata/scripts"))
			env.Setenv("HF_HUB_OFFLINE", "1")
			env.Setenv("HF_ENDPOINT", "http://127.0.0.1:9/hub")
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			env.Setenv("TOOLS", testenv.Tool(t, "."))
			env.Setenv("ENVIRONMENTS", filepath.Join(testenv.Tool(t, "."), "environments"))
			env.Setenv("PORT", strconv.Itoa(testenv.FreePort(t)))
			env.Setenv("GLOO_SOCKET_IFNAME", "lo")
			env.Setenv("NO_ALBUMENTATIONS_UPDATE", "1")
			env.Setenv("YOLO_OFFLINE", "true")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Vars = append(env.Vars, noSpinning)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"holds": holds, "await": await, "gone": gone, "vanish": vanish, "address": address,
		},
	})
}

// OpenMP's threads would spin while they wait for each other, which on shared cores makes a step ten times as slow.
const noSpinning = "OMP_WAIT_POLICY=PASSIVE"

func TestScripts(t *testing.T) { scripts{}.run(t, "testdata/*") }

// holds FILE EXPRESSION... checks Python expressions about j, the JSON in a file.
func holds(ts *testscript.TestScript, _ bool, arguments []string) {
	const program = `import json, sys
j = json.load(open(sys.argv[1]))
for e in sys.argv[2:]:
    assert eval(e), e + " is false of " + json.dumps(j)[:3000]`
	ts.Check(os.WriteFile(ts.MkAbs(".held"), []byte(ts.ReadFile(arguments[0])), 0o600))
	ts.Check(ts.Exec(ts.Getenv("PYTHON"),
		append([]string{"-I", "-S", "-c", program, ts.MkAbs(".held")}, arguments[1:]...)...))
}

// await FILE LINES waits until a file has that many lines.
func await(ts *testscript.TestScript, _ bool, arguments []string) {
	lines, err := strconv.Atoi(arguments[1])
	ts.Check(err)
	for range 1200 {
		if text, _ := os.ReadFile(ts.MkAbs(arguments[0])); strings.Count(string(text), "\n") >= lines {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	ts.Fatalf("%s never had %d lines", arguments[0], lines)
}

// gone FILE checks that the processes listed in a file have ended.
func gone(ts *testscript.TestScript, _ bool, arguments []string) {
	var pids []int
	for field := range strings.FieldsSeq(ts.ReadFile(arguments[0])) {
		pid, err := strconv.Atoi(field)
		ts.Check(err)
		pids = append(pids, pid)
	}
	if alive := testenv.Survivors(pids); len(alive) > 0 || len(pids) == 0 {
		ts.Fatalf("%v of %v are alive", alive, pids)
	}
}

// vanish PATTERN... checks that no file matches, after a few seconds' grace. @FILE stands for the paths in it.
func vanish(ts *testscript.TestScript, _ bool, patterns []string) {
	var left []string
	for range 200 {
		left = nil
		for _, pattern := range patterns {
			paths := []string{pattern}
			if file, listed := strings.CutPrefix(pattern, "@"); listed {
				paths = strings.Fields(ts.ReadFile(file))
			}
			for _, path := range paths {
				matches, _ := filepath.Glob(ts.MkAbs(path))
				left = append(left, matches...)
			}
		}
		if len(left) == 0 {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	ts.Fatalf("%v are left", left)
}

// address LOG sets $URL to where the server that writes that log listens.
func address(ts *testscript.TestScript, _ bool, arguments []string) {
	await(ts, false, []string{arguments[0], "1"})
	ts.Setenv("URL", regexp.MustCompile(`http://[\d.:]+`).FindString(ts.ReadFile(arguments[0])))
}
