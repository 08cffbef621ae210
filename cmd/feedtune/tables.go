package main

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/internal/output/view"
)

// tableFlags say where a table of many studies goes.
type tableFlags struct {
	csv   bool
	files []string
}

// A table has the forms of one result.
type table struct {
	value     any
	text      string
	csv, html func() ([]byte, error)
}

func addTableFlags(cmd *cobra.Command) *tableFlags {
	f := &tableFlags{}
	cmd.Flags().BoolVar(&f.csv, "csv", false, "print CSV on stdout")
	cmd.Flags().StringArrayVar(&f.files, "out", nil,
		"also write the table to a `FILE` that ends in .html, .csv or .json (may be repeated)")
	return f
}

func extensionOf(path string) string { return strings.ToLower(filepath.Ext(path)) }

// check comes before the long work.
func (f *tableFlags) check(g *globals) error {
	if f.csv && g.json {
		return errors.New("give either --csv or --json; --out writes further forms")
	}
	for _, path := range f.files {
		if !slices.Contains([]string{".html", ".csv", ".json"}, extensionOf(path)) {
			return fmt.Errorf("--out %s: the name must end in .html, .csv or .json", path)
		}
		if err := errors.Join(textfile.CheckWritable(path), g.checkNotDatabase(path)); err != nil {
			return err
		}
	}
	return nil
}

func (f *tableFlags) write(cmd *cobra.Command, g *globals, t table) (err error) {
	forms := map[string]func() ([]byte, error){".csv": t.csv, ".html": t.html, ".json": func() ([]byte, error) {
		var data bytes.Buffer
		err := view.JSON(&data, t.value)
		return data.Bytes(), err
	}}
	if f.csv {
		data, csvErr := t.csv()
		t.text, err = string(data), csvErr
	}
	err = errors.Join(err, g.print(cmd, t.value, t.text))
	for _, path := range f.files {
		data, formErr := forms[extensionOf(path)]()
		if formErr == nil {
			formErr = g.writeFile(path, data)
		}
		err = errors.Join(err, formErr)
	}
	return err
}
