// Package textfile reads and writes the small files that users handle.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file as UTF-8 without a byte order mark, or an error if it is
// larger than limit.
func Read(path string, limit int64) ([]byte, error) {
	data, err := ReadBytes(path, limit)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}

// ReadBytes is Read for a file that is to be written back, and decodes nothing.
func ReadBytes(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; check the path", err)
	}
	defer file.Close()
	tooLarge := fmt.Errorf("%s is over the limit of %s; check that it is the right file", path,
		humanize.IBytes(uint64(limit)))
	if info, err := file.Stat(); err == nil && info.Size() > limit {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, fmt.Errorf("%w; name a file", err)
	}
	if int64(len(data)) > limit {
		return nil, tooLarge
	}
	return data, nil
}

// Write replaces a file in one step, so that a failure leaves the old one whole.
// It keeps the old file's owner, permissions and other names, and writes through links and into devices.
func Write(path string, data []byte) error {
	return cannotWrite(path, replace(path, data))
}

// CheckWritable returns the error that Write would probably give, and changes nothing.
func CheckWritable(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return cannotWrite(path, unix.EISDIR)
	}
	if err == nil && !info.Mode().IsRegular() {
		return nil
	}
	return cannotWrite(path, unix.Access(filepath.Dir(path), unix.W_OK))
}

func cannotWrite(path string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err // it names the temporary file
	}
	return fmt.Errorf("cannot write %s: %w; choose a file in a folder that exists and that you may write to", path, err)
}

func replace(path string, data []byte) error {
	mode := fs.FileMode(0o666)
	old, err := os.Stat(path)
	if err == nil {
		if !old.Mode().IsRegular() {
			return os.WriteFile(path, data, mode)
		}
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	temporary := filepath.Join(filepath.Dir(path), fmt.Sprintf(".feedtune-%d.tmp", os.Getpid()))
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	isAlike := true
	if old != nil {
		isAlike, err = makeAlike(file, path, old)
	}
	if err == nil {
		_, err = file.Write(data)
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if isAlike {
		return os.Rename(temporary, path)
	}
	_ = os.Remove(temporary) // it has shown that there is room
	return overwrite(path, data)
}

// makeAlike reports whether file can take the place of the one at path, and differ in nothing but its text.
func makeAlike(file *os.File, path string, old fs.FileInfo) (bool, error) {
	status := old.Sys().(*syscall.Stat_t)
	isOwned := file.Chown(int(status.Uid), int(status.Gid)) == nil
	return isOwned && status.Nlink == 1 && attributesOf(path) == attributesOf(file.Name()), file.Chmod(old.Mode())
}

// attributesOf returns a file's extended attributes, which hold its access lists.
func attributesOf(path string) (all string) {
	names, value := make([]byte, 64<<10), make([]byte, 64<<10)
	length, _ := unix.Listxattr(path, names) // some file systems have none
	for name := range strings.SplitSeq(string(names[:max(0, length)]), "\x00") {
		length, _ := unix.Getxattr(path, name, value)
		all += name + string(value[:max(0, length)])
	}
	return all
}

// overwrite cuts the file only after the write, so that it is never empty.
func overwrite(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Truncate(int64(len(data)))
	}
	return errors.Join(err, file.Sync(), file.Close())
}
