package probe_test

import (
	"encoding/json"
	"testing"

	"github.com/feedtune/feedtune/probe"
)

func TestAConfigKeepsItsTypesAndOrderThroughJSON(t *testing.T) {
	config := probe.Config{
		"scale": 1.0, "mode": "a b", "pin": true, "cache": nil, probe.BufferSize: 1 << 22, probe.Workers: 0,
	}
	text, err := json.Marshal(config)
	if want := `{"workers":0,"buffer_size":4194304,"cache":null,"mode":"a b","pin":true,"scale":1.0}`; err != nil ||
		string(text) != want {
		t.Fatalf("got %s, %v", text, err)
	}
	var back probe.Config
	if err := json.Unmarshal(text, &back); err != nil || !back.Equal(config) {
		t.Errorf("got %#v, %v", back, err)
	}
	if want := `workers=0 buffer_size=4MiB cache=none mode="a b" pin=true scale=1`; config.String() != want {
		t.Errorf("it fingerprints as %s", config)
	}
	if json.Unmarshal([]byte(`{"workers":[1]}`), &back) == nil {
		t.Error("a list was taken for a value")
	}
}
