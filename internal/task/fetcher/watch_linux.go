package fetcher

import (
	"sync"

	"golang.org/x/sys/unix"
)

// A watcher sees what this node does to a file after its check, such as loading that rewrites it. Asking the file
// system instead would often take as long as opening the file.
type watcher struct {
	mutex   sync.Mutex
	inotify int
	// watches holds those that are in use, by their descriptor.
	watches map[int]*watch
	buffer  [4096]byte
}

type watch struct {
	descriptor, users int
	changedAt         int64
}

func newWatcher() *watcher {
	inotify, _ := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC) // with -1, no watch can be added
	return &watcher{inotify: inotify, watches: map[int]*watch{}}
}

// add returns nil if the file cannot be watched.
func (w *watcher) add(path string) *watch {
	const changes = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_MOVE_SELF | unix.IN_DELETE_SELF
	descriptor, err := unix.InotifyAddWatch(w.inotify, path, changes)
	if err != nil {
		return nil
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.watches[descriptor] == nil {
		w.watches[descriptor] = &watch{descriptor: descriptor}
	}
	w.watches[descriptor].users++
	return w.watches[descriptor]
}

// remove takes nil too.
func (w *watcher) remove(old *watch) {
	if old == nil {
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if old.users--; old.users == 0 {
		delete(w.watches, old.descriptor)
		_, _ = unix.InotifyRmWatch(w.inotify, uint32(old.descriptor)) // a deleted file has lost it already
	}
}

// changedAt returns a time after the file's latest change, or 0 if it has had none. Without a watch that is now.
func (w *watcher) changedAt(of *watch) int64 {
	if of == nil {
		return now()
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for {
		length, _ := unix.Read(w.inotify, w.buffer[:])
		if length <= 0 {
			return of.changedAt
		}
		for at := 0; at < length; at += unix.SizeofInotifyEvent + int(native.Uint32(w.buffer[at+12:])) {
			descriptor := int(int32(native.Uint32(w.buffer[at:])))
			if changed := w.watches[descriptor]; changed != nil {
				changed.changedAt = now()
			} else if descriptor < 0 { // events were lost
				for _, each := range w.watches {
					each.changedAt = now()
				}
			}
		}
	}
}
