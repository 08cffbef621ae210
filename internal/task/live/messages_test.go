package live

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
)

// The agent's side is held to the same lines, in python/tests.
func TestEveryMessageHasTheFieldsOfItsExample(t *testing.T) {
	examples, err := os.ReadFile("testdata/messages.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	commands := map[any]any{"change": &change{}, "say": &say{}}
	for line := range strings.Lines(string(examples)) {
		var want, got map[string]any
		_ = json.Unmarshal([]byte(line), &want)
		message := decode([]byte(line))
		if message == nil {
			message = commands[want["op"]]
			_ = json.Unmarshal([]byte(line), message)
		}
		again, _ := json.Marshal(message)
		delete(want, "event")
		if err := json.Unmarshal(again, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%sbecame %s", line, again)
		}
	}
}
