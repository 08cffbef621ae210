package main

import (
	"archive/zip"
	"bytes"
	"debug/elf"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/feedtune/feedtune/internal/base/version"
	"github.com/feedtune/feedtune/internal/testing/testenv"
)

// buildWheel takes its build tool from the tests' environment, and not from an index.
func buildWheel(t *testing.T, source string) string {
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), testenv.Python(t), "-m", "pip", "wheel", "--no-build-isolation",
		"--no-index", "--wheel-dir", dir, source)
	build.Env = append(os.Environ(), "FEEDTUNE_TURBOJPEG="+testenv.Tool(t, "turbojpeg"))
	output, err := build.CombinedOutput()
	wheels, _ := filepath.Glob(filepath.Join(dir, "*"))
	if err != nil || len(wheels) != 1 {
		t.Fatalf("%v: %v: %s", wheels, err, output)
	}
	return wheels[0]
}

func TestTheWheel(t *testing.T) {
	wheel := buildWheel(t, testenv.Path("."))
	archive, err := zip.OpenReader(wheel)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	binary, err := fs.ReadFile(archive, "feedtune/bin/feedtune")
	if err != nil {
		t.Fatal(err)
	}
	program, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil || slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool {
		return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC
	}) {
		t.Errorf("the binary needs a C library, so the tag is not true: %v", err)
	}
	notices, _ := fs.ReadFile(archive,
		"feedtune-"+version.Number()+".dist-info/extra_metadata/THIRD_PARTY_NOTICES.txt")
	for _, part := range []string{"= libjpeg-turbo =", "The Go Authors", "spf13/cobra@", "Apache License"} {
		if !bytes.Contains(notices, []byte(part)) {
			t.Errorf("its notices lack %q", part)
		}
	}
	if !bytes.Contains(binary, []byte("libjpeg-turbo version")) && !bytes.Contains(binary, []byte("tjDecompress2()")) {
		t.Error("the binary lacks libjpeg-turbo")
	}
	if info, _ := os.Stat(wheel); info.Size() > 25<<20 {
		t.Errorf("it has %d bytes", info.Size())
	}
	if isNamed, _ := filepath.Match("feedtune-"+version.Number()+"-py3-none-*manylinux_2_17_*.whl",
		filepath.Base(wheel)); !isNamed {
		t.Errorf("it is called %s", wheel)
	}
	scripts{variables: map[string]string{"WHEEL": wheel}}.run(t, "testdata/wheel/*")
}

func TestABuildWithoutLibjpegTurboFailsWithTheRemedy(t *testing.T) {
	build := exec.CommandContext(t.Context(), testenv.Path("scripts/build-static.sh"), t.TempDir()+"/feedtune")
	build.Env = append(os.Environ(), "FEEDTUNE_TURBOJPEG="+t.TempDir())
	if output, err := build.CombinedOutput(); err == nil || !bytes.Contains(output, []byte("libturbojpeg0-dev")) {
		t.Errorf("%v: %s", err, output)
	}
}
