//go:build slow

package compare

import (
	"path/filepath"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestEveryAdapterDeliversEachSampleOnceInEveryMode(t *testing.T) {
	uv := testenv.Tool(t, "venv/bin/uv")
	pythons := Pythons{dir: filepath.Join(testenv.Tool(t, "."), "environments")}
	libraries, err := Libraries(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range libraries {
		err := pythons.Install(t.Context(), uv, l, t.Logf)
		if pythons.Locate(t.Context(), l, Conditions{}); err != nil || !l.Installed || !pythons.isBuilt(l) {
			t.Fatalf("%s: %v %s", l.Name, err, l.Missing)
		}
	}
	deliversEachSampleOnce(t, libraries, Local, Remote, S3, Filter, Ranks)
}
