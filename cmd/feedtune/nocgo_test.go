package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestABuildWithoutCgoSaysSoWhenItStarts(t *testing.T) {
	run := exec.CommandContext(t.Context(), "go", "run", ".", "host")
	run.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := run.CombinedOutput()
	if text := string(output); err != nil || !strings.Contains(text, "built without cgo") || !strings.Contains(text, "cores") {
		t.Errorf("%v: %s", err, text)
	}
}
