package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const largeCopy = 64 << 20

// CopyWarning returns a line about large files that were copied into the layer and not changed, or "".
// A copy keeps its original's time, which tells it from what the program wrote.
func (s *Sandbox) CopyWarning() string {
	began, err := os.Stat(filepath.Join(s.layer(), beganFile))
	if err != nil {
		return ""
	}
	var name string
	var total int64
	_ = filepath.Walk(s.layer(), func(_ string, file fs.FileInfo, _ error) error {
		if file != nil && file.Mode().IsRegular() && file.Size() >= largeCopy &&
			file.ModTime().Before(began.ModTime()) {
			name, total = file.Name(), total+file.Size()
		}
		return nil
	})
	if total == 0 {
		return ""
	}
	return fmt.Sprintf("%d MiB of files such as %s were copied to the scratch layer, since they were moved or opened "+
		"for updating; open data for reading only, or the probes read the copy", total>>20, name)
}
