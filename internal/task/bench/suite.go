package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/landscapes"
	"github.com/feedtune/feedtune/objectives/replay"
)

// The search is developed on the odd instances of each family, and reported on the even ones.
var halves = map[string][]int{"develop": {1, 3}, "report": {2, 4}}

// Select returns the landscapes that the arguments name: files, recordings,
// instances such as "cliff-3", or the sets "recorded", "develop" and "report".
func Select(arguments []string) ([]*replay.Landscape, error) {
	var selected []*replay.Landscape
	for _, argument := range arguments {
		for _, name := range expand(argument) {
			landscape, err := find(name)
			if err != nil {
				return nil, err
			}
			selected = append(selected, landscape)
		}
	}
	return selected, nil
}

func expand(set string) []string {
	var names []string
	if set == "recorded" {
		files, _ := fs.Glob(landscapes.Files, "*.json") // the pattern is valid
		for _, file := range files {
			names = append(names, strings.TrimSuffix(file, ".json"))
		}
		return names
	}
	if halves[set] == nil {
		return []string{set}
	}
	for _, family := range Families() {
		for _, instance := range halves[set] {
			names = append(names, fmt.Sprintf("%s-%d", family, instance))
		}
	}
	return names
}

func find(name string) (*replay.Landscape, error) {
	if info, err := os.Stat(name); err == nil && !info.IsDir() || strings.ContainsAny(name, "./") {
		return replay.Load(name)
	}
	if data, err := landscapes.Files.ReadFile(name + ".json"); err == nil {
		return replay.Parse(data)
	}
	family, number, _ := strings.Cut(name, "-")
	if instance, err := strconv.Atoi(number); err == nil {
		return Generate(family, instance)
	}
	return nil, fmt.Errorf("there is no landscape %q; name a file, a set (recorded, develop, report), one of %v, or "+
		"an instance such as cliff-3",
		name, expand("recorded"))
}

// Save writes each landscape into dir, as NAME.json.
func Save(dir string, all []*replay.Landscape) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return fmt.Errorf("%w; name a folder that you may write to", err)
	}
	for _, landscape := range all {
		data, err := landscape.Encode()
		if err == nil {
			err = textfile.Write(filepath.Join(dir, filepath.Base(landscape.Name+".json")), data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
