package pythonhook

import (
	"os"
	"os/exec"
	"path/filepath"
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
	environment = append(environment, `_FEEDTUNE_HOOK={"mode":"run"}`, "PYTHON="+python,
		`CHECK=import sys; assert sys.prefix != sys.base_prefix and "feedtune_agent.script.hook" in sys.modules and "/mine" in sys.path, sys.path`)
	for _, wrapper := range [][2]string{
		{"sh", `export PYTHONPATH=/mine; python -c "$CHECK"`},
		{"sh", `exec env PYTHONPATH=/mine python3 -c "$CHECK"`},
		{"bash", `set -eu; export PYTHONPATH=/mine; exec "$PYTHON" -c "$CHECK"`},
		{"bash", `PATH=${PYTHON%/*}:$PATH; PYTHONPATH=/mine python -c "$CHECK"`},
		{"bash", `: word; [ "$_" = word ] || exit 1; false; [ $? = 1 ] && [ -z "$( (set -x; :) 2>&1 | grep feedtune)" ]`},
		{"python", `import os, subprocess, sys; subprocess.run([sys.executable, "-c", os.environ["CHECK"]], env={"PYTHONPATH": "/mine"}, check=True)`},
		{"python", `import os, sys; os.environ["PYTHONPATH"] = "/mine"; os.execv(sys.executable, [sys.executable, "-c", os.environ["CHECK"]])`},
	} {
		cmd := exec.CommandContext(t.Context(), wrapper[0], "-c", wrapper[1])
		cmd.Env = append(append(os.Environ(), environment...), "PATH="+Path(cmd.Args, environment))
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v: %s", wrapper, err, output)
		}
	}
}
