//go:build slow

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

// A stack is a row of the scoreboard. Its job is testdata/stacks/with_NAME.py.
type stack struct {
	name, environment string
	// latency is that of each request to its files, if they are on a slow mount.
	latency string
	// isUnseeded says that the library shuffles without a seed, so that no two plain runs end with the same weights.
	isUnseeded bool
	// isTunedElsewhere says that TestSlowTrainers has a study of the same kind of loader.
	isTunedElsewhere bool
	// tuneSays and liveSays are parts of what those commands print.
	tuneSays, liveSays string
}

const sawTheLoader = `samples/s|waited for data`

var stacks = []stack{
	{name: "fastai", environment: "stacks"},
	{name: "pyg", environment: "venv", liveSays: "caching whole samples"},
	{name: "lhotse", environment: "venv", liveSays: "caching audio features"},
	{name: "keras", environment: "venv", tuneSays: "the PyDataset's constructor workers=", liveSays: "caching"},
	{name: "skorch", environment: "stacks", liveSays: "caching"},
	{name: "mmengine", environment: "venv", latency: "5ms", liveSays: "reading .* ahead"},
	{name: "sentences", environment: "stacks", liveSays: "caching tokenized texts"},
	{name: "open_clip", environment: "stacks", latency: "20ms", isUnseeded: true, liveSays: "two shards ahead"},
	{name: "lerobot", environment: "lerobot"},
	{name: "nnunet", environment: "stacks", isUnseeded: true},
	{name: "stateful", environment: "venv", isTunedElsewhere: true, liveSays: "caching"},
	{name: "litdata", environment: "venv", isTunedElsewhere: true, liveSays: "caching decoded images"},
	{name: "grain", environment: "venv", isTunedElsewhere: true, liveSays: "a cache of"},
}

type stackRun struct {
	output, weights string
	seconds         float64
}

// prepare writes the job's data, and returns a function that runs the job after those words.
func (s stack) prepare(t testing.TB, variables ...string) func(before ...string) stackRun {
	home, dir := t.TempDir(), filepath.Join(t.TempDir(), "job")
	if err := os.CopyFS(dir, os.DirFS("testdata/stacks")); err != nil {
		t.Fatal(err)
	}
	variables = append(variables, "HOME="+home, "FEEDTUNE_DB="+home+"/db", "HF_HUB_OFFLINE=1", "WANDB_MODE=disabled",
		"HF_ENDPOINT=http://127.0.0.1:9", "GORACE=atexit_sleep_ms=0", "PYTHONDONTWRITEBYTECODE=",
		"PATH="+testenv.Tool(t, s.environment+"/bin")+":"+os.Getenv("PATH"))
	job := []string{"python", "with_" + s.name + ".py"}
	start := func(words ...string) stackRun {
		cmd := exec.CommandContext(t.Context(), "env", words...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), variables...)
		began := time.Now()
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", words, err, output)
		}
		weights := regexp.MustCompile(`(?m)^weights \w+`).Find(output)
		return stackRun{string(output), string(weights), time.Since(began).Seconds()}
	}
	start(append(job, "make")...)
	var mount []string
	if s.latency != "" {
		start("sh", "-c", "mv data source && mkdir data")
		mount = []string{"unshare", "-Urm", "slowfs", "source", "data", s.latency, "env"}
	}
	return func(before ...string) stackRun { return start(slices.Concat(mount, before, job)...) }
}

func (r stackRun) said() string {
	return strings.Join(regexp.MustCompile(`feedtune: .*`).FindAllString(r.output, -1), "\n")
}

func TestSlowStacks(t *testing.T) {
	for _, s := range stacks {
		t.Run(s.name, func(t *testing.T) {
			if s.tuneSays == "" { // advice follows from a gain, which needs an idle core
				t.Parallel()
			}
			run, plain := s.prepare(t, "SHRINK=2", "EPOCHS=3", noSpinning), stackRun{}
			if !s.isUnseeded {
				plain = run()
			}
			check := func(got stackRun, says ...string) {
				t.Log(got.said())
				for _, part := range says {
					if !regexp.MustCompile(part).MatchString(got.output) {
						t.Errorf("it lacks %q:\n%s", part, got.output)
					}
				}
				if got.weights == "" || !s.isUnseeded && got.weights != plain.weights ||
					strings.Contains(got.said(), "error in feedtune") {
					t.Errorf("the plain job has %q:\n%s", plain.weights, got.output)
				}
			}
			check(run("feedtune", "run", "--live", "--exact", "--"), sawTheLoader, s.liveSays)
			if s.isTunedElsewhere {
				return
			}
			answer := run("EPOCHS=1000", "feedtune", "tune", "--study", "s", "--budget", "15s", "--").output
			t.Log(answer)
			if !regexp.MustCompile(`(samples/s +\d|keeps the step fed)(.|\n)*` + s.tuneSays).MatchString(answer) {
				t.Errorf("the answer lacks a rate, or %q", s.tuneSays)
			}
			check(run("feedtune", "run", "--study", "s", "--exact", "--"), `study s\b`)
		})
	}
}

// LeRobot decodes its cameras in threads, which its own trainer on a CPU does not wait for.
func TestSlowStacksCacheVideoFrames(t *testing.T) {
	t.Parallel()
	run := stack{name: "lerobot", environment: "lerobot"}.prepare(t, "ONLY_READS=1", "EPOCHS=3", noSpinning)
	plain, live := run(), run("feedtune", "run", "--live", "--")
	if plain.weights != live.weights || !strings.Contains(live.said(), "decoded video frames") {
		t.Error(plain.weights, live.output)
	}
}

// BenchmarkScoreboard logs the rows of the table in docs/reference/compatibility.md.
func BenchmarkScoreboard(b *testing.B) {
	var ratios []float64
	for _, s := range stacks {
		b.Run(s.name, func(b *testing.B) {
			run := s.prepare(b)
			// Python compiles the agent once for each user.
			run("feedtune", "watch", "--", "python", "-c", "import feedtune_agent.live.listener")
			for b.Loop() {
				live := []string{"feedtune", "run", "--live", "--no-history"}
				byHand, tuned, plain, same := run("BY_HAND=1"), run(append(live, "--")...), run(), "yes"
				switch {
				case s.isUnseeded:
					same = "no two runs agree"
				case byHand.weights != plain.weights:
					b.Error("the fix by hand changes the weights")
				case tuned.weights != plain.weights:
					exact := run(append(live, "--exact", "--")...)
					if same = fmt.Sprintf("with `--exact`, in %.0f s", exact.seconds); exact.weights != plain.weights {
						b.Error("--exact changes the weights")
					}
				}
				ratios = append(ratios, tuned.seconds/byHand.seconds)
				b.Logf("| %s | %.1f | %.1f | %.1f | %.2f | %s |\n%s", s.name, plain.seconds, tuned.seconds,
					byHand.seconds, tuned.seconds/byHand.seconds, same, tuned.said())
			}
		})
	}
	b.Logf("the geometric mean of live over by hand is %.2f", stat.GeometricMean(ratios, nil))
}
