package probe

import (
	"encoding/json"
	"math"
	"testing"
)

func TestAProfileChargesEachLineWithItsOwnWork(t *testing.T) {
	const worker = `{"worker": true, "samples": 10, "bytes_read": 9000, "rows": [
		{"stage": "idle", "seconds": 2, "blocked": 2},
		{"stage": "transforming", "seconds": 5, "blocked": 5,
			"place": {"file": "a.py", "line": 8, "source": "f.read()"}},
		{"stage": "reading", "seconds": 1, "place": {"file": "a.py", "line": 20, "source": "login('hunter')"}},
		{"stage": "decoding", "seconds": 2, "place": {"file": "a.py", "line": 30}}],
		"opens": [{"path": "/labels", "count": 10, "place": {"file": "a.py", "line": 7}},
		          {"path": "/image", "count": 1, "place": {"file": "a.py", "line": 30}}]}`
	var stacks Stacks
	if err := json.Unmarshal([]byte(worker), &stacks); err != nil {
		t.Fatal(err)
	}
	p := ProfileOf([]Stacks{stacks, stacks})
	if len(p.Lines) != 3 || p.Seconds[Reading] != 12 || math.Abs(p.WorkersIdle-0.2) > 1e-9 {
		t.Fatalf("%+v", p)
	}
	if first := p.Lines[0]; first.Where != "a.py:8" || first.Share != 5.0/8 || first.CPUShare != 0 ||
		first.SameFile != "/labels" || first.SampleBytes != 750 {
		t.Errorf("%+v", first)
	}
	if p.Lines[1].SameFile != "" || p.Lines[2].SampleBytes != 0 || p.Lines[2].Source != `login("[redacted]")` {
		t.Errorf("%+v", p.Lines)
	}
}
