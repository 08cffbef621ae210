package testenv

import (
	"flag"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
)

// Update says that the test was run with -update, to rewrite its golden files.
var Update = flag.Bool("update", false, "rewrite the golden files")

// Golden compares text with a file, or with -update writes it there.
func Golden(t testing.TB, path, text string) {
	t.Helper()
	if *Update {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v; -update writes it", err)
	}
	if changes := diff.Diff(path, want, "now", []byte(text)); changes != nil {
		t.Errorf("%.4000s\nIf that is meant, run this test with -update, and say why in the commit.", changes)
	}
}
