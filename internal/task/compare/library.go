// Package compare prepares loader libraries, and the same data for each, and ranks their studies.
package compare

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/python"
)

const adaptersDir = "feedtune_compare/adapters/"

// Names lists the libraries that have an adapter of ours: those of the paper, newer ones, and our own.
func Names() []string {
	return strings.Fields(
		"pytorch torchdata webdataset deeplake squirrel ffcv dali datasets litdata mosaicml grain tfdata builtin")
}

// A Library is an adapter, and the Python that runs it.
type Library struct {
	Name  string   `json:"library"`
	Modes []string `json:"modes"`
	// Tested says that feedtune's tests run the adapter against its real library.
	Tested bool `json:"tested"`
	// Locate sets these. Missing says why it is not Installed.
	Python    string `json:"python"`
	Installed bool   `json:"installed"`
	Missing   string `json:"missing,omitempty"`
	// LeastWorkers is 1 for a library to which 0 workers is an error, or means all cores.
	LeastWorkers int `json:"-"`

	code                  []byte
	dependencies, imports []string
	// needs is what pip cannot install for it, and beside the folder of a user's adapter.
	needs, beside string
}

// Libraries returns the adapters of those names or in those files, or without any all of ours.
func Libraries(names []string) (all []*Library, err error) {
	if len(names) == 0 {
		names = Names()
	}
	for _, name := range names {
		library, err := libraryOf(strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(all, func(other *Library) bool { return other.Name == library.Name }) {
			return nil, fmt.Errorf("--libraries has %s twice; keep one, or rename the file", library.Name)
		}
		all = append(all, library)
	}
	return all, nil
}

var notInAName = regexp.MustCompile(`\W+`)

func libraryOf(name string) (l *Library, err error) {
	l = &Library{Name: strings.ToLower(name), Tested: true}
	switch {
	case strings.HasSuffix(l.Name, ".py"):
		l.Name, l.Tested = notInAName.ReplaceAllString(filepath.Base(strings.TrimSuffix(l.Name, ".py")), "_"), false
		l.beside, _ = filepath.Abs(filepath.Dir(name))
		l.code, err = textfile.Read(name, 1<<20)
	case slices.Contains(Names(), l.Name):
		l.code, err = python.Compare.ReadFile(adaptersDir + l.Name + ".py")
	default:
		return nil, fmt.Errorf("there is no library %q; choose from %s, or give the .py file of an adapter", name,
			strings.Join(Names(), ", "))
	}
	if err == nil {
		err = l.readHeader()
	}
	if err != nil {
		return nil, fmt.Errorf("the adapter %s: %w", name, err)
	}
	return l, nil
}

var (
	headerBlock = regexp.MustCompile(`(?ms)^# /// script\s*$(.*?)^# ///\s*$`)
	commentMark = regexp.MustCompile(`(?m)^# ?`)
)

// readHeader reads the inline metadata of PEP 723, so that no Python is needed to list the adapters.
func (l *Library) readHeader() error {
	var header struct {
		Dependencies []string
		Tool         struct {
			Feedtune struct {
				Imports, Modes []string
				LeastWorkers   int `toml:"least-workers"`
				Needs          string
			}
		}
	}
	if block := headerBlock.FindSubmatch(l.code); block != nil {
		if err := toml.Unmarshal(commentMark.ReplaceAll(bytes.ReplaceAll(block[1], []byte("\r"), nil), nil),
			&header); err != nil {
			return fmt.Errorf("%w; its header must be TOML, with # before each line", err)
		}
	}
	own := header.Tool.Feedtune
	l.dependencies, l.imports, l.LeastWorkers, l.needs = header.Dependencies, own.Imports, own.LeastWorkers, own.Needs
	given, err := parseModes(append(own.Modes, Local, Model))
	l.Modes = given
	return err
}

// writes reports whether it has a format of its own.
func (l *Library) writes() bool { return writeFunction.Match(l.code) }

var writeFunction = regexp.MustCompile(`(?m)^def write\(`)
