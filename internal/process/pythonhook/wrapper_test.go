package pythonhook

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A wrapper's folder has two environments. Their Pythons print which they are, and whether they got the hook.
func enterWrapperFolder(t *testing.T) (environment []string) {
	dir := t.TempDir()
	t.Chdir(dir)
	const python = `#!/bin/bash -p
echo "python of ${0%/bin/*}, ${PYTHONPATH##*:}, $(env | grep -c '^a\.b=\|^BASH_FUNC_helper')"
[[ $PYTHONPATH == */agent-* ]] && echo hooked >&2
exit 0`
	files := map[string]string{
		"a/bin/python": python, "a/bin/python3": python, "b/bin/python3": python,
		"a/bin/pip":  "#!/bin/sh\necho pip of a",
		"lib/env.sh": "export PYTHONPATH=/mine",
		"inner.sh":   "#!/bin/sh\nexport PYTHONPATH=/mine\npython",
		"looks.sh":   "#!/bin/bash\ncommand -v python\npython",
	}
	for name, text := range files {
		_ = os.MkdirAll(filepath.Dir(name), 0o700) // the write fails too
		if err := os.WriteFile(name, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir+"/a/bin:"+os.Getenv("PATH"))
	t.Setenv("PYTHONPATH", "/given")
	environment, err := EnvironmentIn(dir)
	if err != nil {
		t.Fatal(err)
	}
	return environment
}

func runWrapper(t *testing.T, command, environment []string) (stdout, stderr string) {
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	var errors strings.Builder
	cmd.Env, cmd.Stderr = append(append(os.Environ(), environment...), "PATH="+Path(command, environment)), &errors
	output, err := cmd.Output()
	if err != nil {
		t.Errorf("%q: %v: %s", command, err, &errors)
	}
	return string(output), errors.String()
}

func TestAWrapperBehavesAsWithoutTheHookAndKeepsIt(t *testing.T) {
	environment := enterWrapperFolder(t)
	const (
		set  = "export PYTHONPATH=/mine\n"
		pip  = `"$(dirname "$(which python)")/pip"` + "\n"
		keep = `train=$(which python3); PATH=$PWD/b/bin:$PATH; "$train"` + "\n"
		loop = "for ((i = 0; i < 3000; i++)); do :; done\n"
	)
	for shell, scripts := range map[string][]string{
		"sh": {
			pip + `command -v python; echo "$PATH"` + "\n" + keep,
			`PYTHONPATH=$PYTHONPATH:/more; echo "$PATH"; python`,
			set + pip + "env a.b=1 python",
			set + "command -v python >/dev/null && python",
			"PYTHONPATH=/mine python",
			"unset PYTHONPATH; PYTHONPATH=/mine exec python",
			`. "$(dirname "$0")/lib/env.sh"; python`,
			"./inner.sh",
		},
		"bash": {
			pip + `command -v python; echo "$PATH $-"; trap -p; ` + keep,
			set + pip + `command -v python; echo "$PATH"` + "\n" + keep,
			"set -eu; helper() { :; }; export -f helper; PYTHONPATH=/mine env a.b=1 python; command -v python",
			"main() {\n" + set + "a/bin/python\n}\nmain",
			"(" + set + "python) | cat",
			"source lib/env.sh; a/bin/python",
			"PYTHONPATH=/mine ./looks.sh",
			"./inner.sh",
			set + loop + `command -v python; echo "$-"; trap -p; python`,
			loop + set + pip + "python",
			"for n in 1 2; do\n\tPYTHONPATH=/mine python >/dev/null 2>log\n\t" + loop + "done; cat log >&2",
			set + "f() { trap 'echo returned' RETURN; g; }; g() { :; }; f; python",
		},
	} {
		for _, script := range scripts {
			if err := os.WriteFile("wrapper.sh", []byte("#!/bin/"+shell+"\n"+script), 0o700); err != nil {
				t.Fatal(err)
			}
			for _, command := range [][]string{{shell, "wrapper.sh"}, {"./wrapper.sh"}, {"env", shell, "-c", script}} {
				want, _ := runWrapper(t, command, nil)
				if got, said := runWrapper(t, command, environment); got != want || said != "hooked\n" {
					t.Errorf("%q of\n%s\nprinted\n%s%s\nand not\n%s", command[:1], script, got, said, want)
				}
			}
		}
	}
}

func TestAShellThatSearchesForPythonFindsTheRealOneEvenAtTheCostOfTheHook(t *testing.T) {
	environment := enterWrapperFolder(t)
	command := []string{"sh", "-c", `export PYTHONPATH=/mine; "$(dirname "$(command -v python)")/pip"`}
	if got, _ := runWrapper(t, command, environment); got != "pip of a\n" {
		t.Error(got)
	}
}
