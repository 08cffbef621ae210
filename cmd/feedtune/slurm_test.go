package main

import (
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestOnSlurm(t *testing.T) { scripts{variables: testenv.StartSlurm(t)}.run(t, "testdata/slurm/*") }
