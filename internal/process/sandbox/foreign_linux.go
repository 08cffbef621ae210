package sandbox

import (
	"os"
	"path/filepath"
	"strings"
)

// adoptForeign copies the surveyed paths under folder into its upper layer, where they are the user's own.
// It reads them through lower. One that fails is only left as it would have been.
func adoptForeign(paths []string, folder, lower, upper string) {
	var adopt func(inside string)
	adopt = func(inside string) {
		info, err := os.Stat(lower + inside)
		if _, absent := os.Lstat(upper + inside); err != nil || absent == nil {
			return
		}
		adopt(filepath.Dir(inside))
		if info.IsDir() {
			_ = os.Mkdir(upper+inside, info.Mode().Perm()|0o700)
		} else if text, err := os.ReadFile(lower + inside); err == nil &&
			os.WriteFile(upper+inside, text, info.Mode().Perm()|0o600) != nil {
			_ = os.Remove(upper + inside) // half a copy would hide the whole file
		}
		_ = os.Chtimes(upper+inside, info.ModTime(), info.ModTime())
	}
	for _, path := range paths {
		if path != folder && within(path, folder) {
			adopt(strings.TrimPrefix(path, folder))
		}
	}
}
