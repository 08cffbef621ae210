package main

import (
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestOnSlurm(t *testing.T) { runOnSlurm(t, "testdata/slurm") }

func runOnSlurm(t *testing.T, dir string) {
	t.Setenv("FEEDTUNE_TEST_SLURM", testenv.StartSlurm(t))
	runScripts(t, dir)
}
