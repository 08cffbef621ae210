package studies_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

func TestSpecs(t *testing.T) {
	for text, want := range map[string]probe.Values{
		"workers=8":              {8},
		"workers= 8, 2,4,2":      {2, 4, 8},
		"workers=0,3..5":         {0, 3, 4, 5},
		"workers=0..100":         {0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 100},
		"batch_size=16..64":      {16, 24, 32, 48, 64},
		"buffer_size=1kib..2KiB": {1024, 1536, 2048},
		"buffer_size=4MiB,1k":    {1000, 4 << 20},
		"pin_memory=True,false":  {true, false},
		"x=0.5,none,7b,2MiB":     {0.5, nil, "7b", 2 << 20},
		"root=../data":           {"../data"},
	} {
		knob, values, _ := strings.Cut(text, "=")
		if spec, err := studies.ParseSpec(knob, values); err != nil || !slices.Equal(spec.Values(), want) {
			t.Errorf("%s: got %v, %v", text, spec.Values(), err)
		}
	}
}

func TestAMalformedSpecSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"": "empty", "2,,4": "empty", "8..2": "backwards", "1..": "no range", "1...4": "no range",
		"1-4": "not a whole number",
		"-1":  "from 0 to 4096", "2.5": "not a whole number", "1..99999999999": "from 0 to 4096",
		strings.Repeat("1,", 2000): "more than 1024",
	} {
		if _, err := studies.ParseSpec(probe.Workers, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

func TestARangeHoldsBothEndsAndNothingOutside(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := rapid.IntRange(-1<<40, 1<<40).Draw(t, "low")
		high := low + rapid.IntRange(0, 1<<40).Draw(t, "width")
		spec, err := studies.ParseSpec("x", fmt.Sprintf("%d..%d", low, high))
		values := spec.Values()
		if err != nil || values[0] != low || values[len(values)-1] != high || len(values) > 100 || spec.Allows(high+1) {
			t.Fatalf("got %v, %v", values, err)
		}
	})
}

func TestDefaultRangesFollowTheHost(t *testing.T) {
	small := host.Info{Cores: 5, MemoryBytes: 2 << 30, SharedMemoryBytes: 64 << 20}
	large := host.Info{Cores: 20, MemoryBytes: 1 << 40, SharedMemoryBytes: 1 << 39}
	for _, c := range []struct {
		knob    string
		current int
		machine host.Info
		want    probe.Values
	}{
		{probe.Workers, 0, small, probe.Values{0, 1, 2, 3, 4, 5, 6, 8}},
		{probe.Workers, 7, large, probe.Values{0, 1, 2, 3, 4, 6, 7, 8, 12, 16, 20, 24, 32, 48, 64, 80}},
		{probe.Prefetch, 2, small, probe.Values{1, 2}},
		{probe.Prefetch, 3, large, probe.Values{1, 2, 3, 4, 8}},
		{probe.BatchSize, 1, large, probe.Values{1, 2, 4, 8}},
		{probe.BufferSize, 1000, large, probe.Values{1000, 2000, 4000, 8000, 16000}},
	} {
		if got := studies.DefaultValues(c.knob, c.current, c.machine); !slices.Equal(got, c.want) {
			t.Errorf("%s on %s: got %v", c.knob, c.machine, got)
		}
	}
}

func FuzzSpec(f *testing.F) {
	for _, text := range []string{"8", "2,4,8", "1..32", "4KiB..4MiB", "true,none,0.5"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, knob := range []string{probe.Workers, probe.BufferSize, "other"} {
			spec, err := studies.ParseSpec(knob, text)
			if err != nil {
				continue
			}
			if err := (studies.Space{{Name: knob, Values: spec.Values()}}).Validate(); err != nil ||
				!spec.Allows(spec.First()) {
				t.Errorf("%s=%q gave %v: %v", knob, text, spec.Values(), err)
			}
		}
	})
}
