package probe

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/host"
)

func TestLibrariesMessagesAreRecognised(t *testing.T) {
	for text, want := range map[string]string{
		"DataLoader worker (pid 7) is killed by signal: Bus error.":                         SharedMemory,
		"unable to write to file </torch_7_1_0>: No space left on device (28)":              SharedMemory,
		"OSError: [Errno 28] No space left on device: '/data/cache'":                        Crashed,
		"RuntimeError: received 0 items of ancdata":                                         OpenFiles,
		"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB":            OutOfMemory,
		"DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes":         OutOfMemory,
		"429 Client Error: Too Many Requests for url":                                       RateLimited,
		"An error occurred (SlowDown) when calling the GetObject operation":                 RateLimited,
		"before the current process has finished its bootstrapping phase":                   WorkerStart,
		"  File \"a.py\", line 429, in f\n    guard(MemoryError)\nValueError: shape (429,)": Crashed,
	} {
		failure := asFailure(&Failure{Code: Crashed, Message: "it raised", Detail: text, Remedy: "Fix it."})
		if failure.Code != want || (failure.Remedy == "Fix it.") != (want == Crashed) {
			t.Errorf("%q: got %s, with the remedy %q", text, failure.Code, failure.Remedy)
		}
	}
}

func TestALongMessageIsMaskedBeforeItIsCut(t *testing.T) {
	t.Setenv("SOME_TOKEN", "planted-secret-value")
	if message := asFailure(
		errors.New(strings.Repeat("x", longestMessage-10) + "planted-secret-value and more")).Message; strings.Contains(
		message, "planted") {
		t.Error(message[longestMessage-20:])
	}
}

func TestOnlyUseThatKeepsRisingIsGrowth(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		used    func(second int64) int64
		runsOut float64
	}{
		"a leak":                       {func(s int64) int64 { return 100*mib + s*mib }, 900},
		"a leak under restarts":        {func(s int64) int64 { return 91*mib + s*mib + s%10*mib }, 900},
		"workers that restart":         {func(s int64) int64 { return 100*mib + s%10*20*mib }, 0},
		"a cache that fills and stays": {func(s int64) int64 { return 100*mib + min(s, 160)*mib }, 0},
	} {
		var history []reading
		for second := range int64(200) {
			history = append(history,
				reading{
					time.Duration(second) * time.Second,
					host.Resources{Memory: host.Use{Used: c.used(second), Limit: 1000 * mib}},
				})
		}
		if growth, _ := growthOf(host.Memory, history); growth.RunsOutSeconds < 0.98*c.runsOut ||
			growth.RunsOutSeconds > 1.02*c.runsOut {
			t.Errorf("%s: %+v", name, growth)
		}
	}
}

func FuzzConfigJSON(f *testing.F) {
	f.Add(`{"workers":2,"x":1.0,"y":null,"z":"a"}`)
	f.Fuzz(func(t *testing.T, text string) {
		var config, again Config
		if json.Unmarshal([]byte(text), &config) != nil {
			return
		}
		if written, err := json.Marshal(config); err != nil || json.Unmarshal(written, &again) != nil ||
			!again.Equal(config) {
			t.Errorf("%s came back as %s, %v", config, again, err)
		}
	})
}
