package pythonhook

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestTheHookOutlivesAWrapperThatSetsPythonPath(t *testing.T) {
	python := testenv.Python(t)
	t.Setenv("PATH", filepath.Dir(python)+":"+os.Getenv("PATH"))
	environment, err := EnvironmentIn(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	const check = `import sys; assert sys.prefix != sys.base_prefix and "feedtune_agent.script.hook" in sys.modules ` +
		`and "/mine" in sys.path, sys.path`
	environment = append(environment, `_FEEDTUNE_HOOK={"mode":"run"}`, "PYTHON="+python, "CHECK="+check)
	run := func(command ...string) {
		t.Helper()
		inlined, variables := Inline(command, environment)
		cmd := exec.CommandContext(t.Context(), inlined[0], inlined[1:]...)
		cmd.Env = slices.Concat(os.Environ(), environment, variables, []string{"PATH=" + Path(command, environment)})
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%q, %q: %v: %s", inlined, variables, err, output)
		}
	}
	script := func(text string) string {
		path := filepath.Join(t.TempDir(), "run.sh")
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for _, wrapper := range [][2]string{
		{"sh", `export PYTHONPATH=/mine; python -c "$CHECK"`},
		{"sh", `exec env PYTHONPATH=/mine python3 -c "$CHECK"`},
		{"sh", `export PYTHONPATH=/mine; exec "$PYTHON" -c "$CHECK"`},
		{"sh", `PYTHONPATH=/mine $PYTHON -c "$CHECK" && [ "$PYTHONPATH" != /mine ]`},
		{"sh", `PYTHONPATH=/mine; PATH=${PYTHON%/*}:$PATH; python -c "$CHECK" && [ "$PYTHONPATH" = /mine ]`},
		{"sh", `export PYTHONPATH=/mine; found=$(command -v python); [ "$found" = "$PYTHON" ] && python -c "$CHECK"`},
		{"sh", `nice env PYTHONPATH=/mine "$PYTHON" -c "$CHECK"`},
		{"bash", `PYTHONPATH=/mine "$PYTHON" -c "$CHECK"`},
		{"bash", `set -eu; export PYTHONPATH=/mine; exec "$PYTHON" -c "$CHECK"`},
		{"bash", `PATH=${PYTHON%/*}:$PATH; PYTHONPATH=/mine python -c "$CHECK"`},
		{"bash", `: word; [ "$_" = word ] || exit 1; false; [ $? = 1 ] && [ -z "$( (set -x; :) 2>&1 | grep ` +
			`feedtune)" ]`},
		{"python", `import os, subprocess, sys; subprocess.run([sys.executable, "-c", os.environ["CHECK"]], ` +
			`env={"PYTHONPATH": "/mine"}, check=True)`},
		{"python", `import os, sys; os.environ["PYTHONPATH"] = "/mine"; os.execv(sys.executable, [sys.executable, ` +
			`"-c", os.environ["CHECK"]])`},
	} {
		run(wrapper[0], "-c", wrapper[1])
		if wrapper[0] != "python" && !strings.Contains(wrapper[1], "$_") {
			run(script("#!/usr/bin/env " + wrapper[0] + "\n" + wrapper[1]))
		}
	}
	run("env", "A=b", "PYTHONPATH=/mine", python, "-c", check)
	own := script(`#!/bin/bash -e
[ "$1 $#" = "a b 1" ] && [ -f "${BASH_SOURCE[0]}" ] && [ "${BASH_SOURCE%/*}" = "${0%/*}" ] &&
  [ -z "$_FEEDTUNE_SCRIPT" ] || exit 3
[ "$(cat <<'END'
PYTHONPATH=. /bin/python
END
)" = 'PYTHONPATH=. /bin/python' ]
PYTHONPATH=/mine "$PYTHON" -c "$CHECK"`)
	run(own, "a b")
}

func TestAWrapperThatKeepsTheHookRunsAsItWasTyped(t *testing.T) {
	for _, command := range [][]string{
		{"sh", "-c", "/usr/bin/python3 train.py"},
		{"sh", "-c", "export PYTHONPATH=$PYTHONPATH:src; /usr/bin/python3 train.py"},
		{"bash", "-c", "export PYTHONPATH=src; /usr/bin/python3 train.py"},
		{"sh", "-c", "export PYTHONPATH=src; /usr/bin/python3 'train.py"},
		{"python", "-c", "PYTHONPATH=1"},
	} {
		if got, _ := Inline(command, []string{folderVariable + "=/hook"}); !slices.Equal(got, command) {
			t.Errorf("%q became %q", command, got)
		}
	}
}
