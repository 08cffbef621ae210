package agent

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/probe"
)

func parsed(t *testing.T, line []byte) (fields map[string]any) {
	if err := json.Unmarshal(line, &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

// The agent's side is held to the same lines, in python/tests.
func TestEveryMessageHasTheFieldsOfItsExample(t *testing.T) {
	examples, err := os.ReadFile("testdata/messages.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	messages := map[string]any{}
	for _, command := range []Command{&Load{}, &run{}, &survey{}, &compare{}, &hold{}, &Stop{}, &Exit{}} {
		messages["op "+command.op()] = command
	}
	for _, hook := range []Hook{&TuneHook{}, &RunHook{}, &LiveHook{}} {
		messages["mode "+hook.mode()] = hook
	}
	for kind, create := range events {
		messages["event "+kind] = create()
	}
	seen := map[string]bool{}
	for line := range strings.Lines(string(examples)) {
		words := strings.Split(line, `"`)
		key, kind := words[1], words[3]
		message := messages[key+" "+kind]
		seen[key+" "+kind] = true
		if err := json.Unmarshal([]byte(line), message); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		if again, err := encode(message, key, kind); err != nil ||
			!reflect.DeepEqual(parsed(t, again), parsed(t, []byte(line))) {
			t.Errorf("%sbecame %s, %v", line, again, err)
		}
		if _, err := read([]byte(line)); (err == nil) != (key == "event" && kind != "failed") {
			t.Errorf("%sread as an event, gave %v", line, err)
		}
	}
	if len(seen) != len(messages) {
		t.Errorf("there are examples of %d of the %d messages", len(seen), len(messages))
	}
}

func TestAnAgentOfAnotherVersionIsRefused(t *testing.T) {
	if _, err := read([]byte(`{"event":"ready","version":0}`)); err == nil ||
		!strings.Contains(err.Error(), "version 0") {
		t.Errorf("got %v", err)
	}
}

func FuzzEvents(f *testing.F) {
	f.Add(`{"event":"batches","rows":[[5,1,2,0],[5,0,1,1]]}`, `{"event":"batches","rows":[[0,0,1,0],[9,1,3,0]]}`)
	f.Fuzz(func(t *testing.T, first, second string) {
		for _, m := range []merger{newMerger(2, true), newMerger(2, false)} {
			for rank, line := range []string{first, second} {
				event, _ := decode([]byte(line))
				if b, ok := event.(*batches); ok {
					for _, row := range b.Rows {
						m.add(rank, probe.Batch{End: time.Duration(row[0]), Samples: int(row[2])})
					}
				}
			}
			for batch, ready := m.next(); ready; batch, ready = m.next() {
				if batch.End < 0 {
					t.Errorf("%+v", batch)
				}
			}
		}
	})
}
