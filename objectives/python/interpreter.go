package python

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// FindInterpreter returns the absolute path of the named Python or, with no
// name, of the active environment's. Links are kept: a venv depends on them.
func FindInterpreter(name string) (string, error) {
	if name != "" {
		for _, candidate := range []string{name, filepath.Join(name, "bin", "python")} {
			if path, err := exec.LookPath(candidate); err == nil {
				return filepath.Abs(path)
			}
		}
		return "",
			fmt.Errorf("--python %s is not a program that can be run; give the path of an interpreter, such as "+
				".venv/bin/python", name)
	}
	var candidates []string
	for _, variable := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if prefix := os.Getenv(variable); prefix != "" {
			candidates = append(candidates, filepath.Join(prefix, "bin", "python"))
		}
	}
	for _, candidate := range append(candidates, "python3", "python") {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "",
		errors.New(
			"found no python3 on the PATH; activate your job's environment, or name its interpreter with --python")
}
