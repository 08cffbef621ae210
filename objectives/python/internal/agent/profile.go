package agent

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/feedtune/feedtune/probe"
)

// profileFolder returns an empty folder for the samples of the stacks, or "" if there are to be none.
func profileFolder(request probe.Request, scratch string) string {
	folder := filepath.Join(scratch, "profile")
	if !request.Profile || os.RemoveAll(folder) != nil || os.Mkdir(folder, 0o700) != nil {
		return ""
	}
	return folder
}

// readProfile sums the files that profiler.py writes.
func readProfile(folder string) probe.Profile {
	var all []probe.Stacks
	files, _ := os.ReadDir(folder)
	for _, file := range files {
		var stacks probe.Stacks
		if text, _ := os.ReadFile(filepath.Join(folder, file.Name())); filepath.Ext(file.Name()) == ".json" &&
			json.Unmarshal(text, &stacks) == nil {
			all = append(all, stacks)
		}
	}
	return probe.ProfileOf(all)
}
