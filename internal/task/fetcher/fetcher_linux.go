package fetcher

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A file is one that some window wants. One request for it is in flight at a time, and owns its copy meanwhile.
type file struct {
	path   string
	users  int
	isBusy bool
	copy   *localCopy
	watch  *watch
	// triedAt is when the latest request began, and checkedAt the latest that has asked the store.
	triedAt, checkedAt int64
	// isNew says that the copy has not been opened yet, and isSpent that it was dropped after that.
	isNew, isSpent bool
	// lacks is the size for which its latest request found no room, or 0.
	lacks int64
}

// A task asks that a file have a copy which was valid at some time after since.
type task struct {
	*file
	pass            *pass
	position, since int64
}

type fetcher struct {
	copies  *copies
	watcher *watcher

	mutex sync.Mutex
	// changed is for the end of a request, and advanced for the progress of a pass.
	changed, advanced *sync.Cond
	files             map[string]*file
	passes            map[int64]*pass
	// urgent holds the tasks for batches that the job has asked for, and ahead those for later ones.
	urgent, ahead []task
	// blocked holds those that wait for room, the earliest batch first.
	blocked  []task
	inFlight int
	depth    depth
}

func newFetcher(c *copies) *fetcher {
	f := &fetcher{copies: c, watcher: newWatcher(), files: map[string]*file{}, passes: map[int64]*pass{}}
	f.changed, f.advanced = sync.NewCond(&f.mutex), sync.NewCond(&f.mutex)
	return f
}

// The methods below need the mutex.

func (f *fetcher) hold(path string) *file {
	if f.files[path] == nil {
		f.files[path] = &file{path: path}
	}
	f.files[path].users++
	if held := f.files[path]; held.isSpent {
		held.isSpent, held.triedAt, held.checkedAt = false, 0, 0
	}
	return f.files[path]
}

func (f *fetcher) release(held *file) {
	if held.users--; held.users == 0 {
		delete(f.files, held.path)
		f.copies.release(held.copy, true)
		f.watcher.remove(held.watch)
	}
}

func (t task) isDone() bool { return t.isSpent || t.triedAt > 0 && t.checkedAt >= t.since }

// dispatch starts tasks in their order, up to the depth.
func (f *fetcher) dispatch() {
	promised := int64(0)
	for f.inFlight < f.depth.now {
		queue := &f.ahead
		if len(f.blocked) > 0 {
			t := f.blocked[0]
			if queue = &f.blocked; t.users > 0 && !t.isDone() {
				if promised += t.lacks; !f.copies.mayFit(promised) {
					queue = &f.urgent
				}
			}
		} else if len(f.urgent) > 0 {
			queue = &f.urgent
		}
		if len(*queue) == 0 {
			return
		}
		t := (*queue)[0]
		if *queue = (*queue)[1:]; t.users == 0 || t.isDone() {
			continue
		}
		f.inFlight, t.users = f.inFlight+1, t.users+1
		go func() {
			f.mutex.Lock()
			defer f.mutex.Unlock()
			if f.complete(t); t.lacks > 0 {
				place, _ := slices.BinarySearchFunc(f.blocked, t.position+1, func(other task, position int64) int {
					return cmp.Compare(other.position, position)
				})
				f.blocked = slices.Insert(f.blocked, place, t)
			}
			f.release(t.file)
			f.inFlight--
			f.dispatch()
		}()
	}
}

// complete gives the mutex up while it waits.
func (f *fetcher) complete(t task) {
	for t.isBusy && !t.isDone() {
		f.changed.Wait()
	}
	if t.isDone() {
		return
	}
	t.isBusy = true
	began, round, found := now(), f.depth.round, t.copy
	var seconds [kinds]float64
	f.mutex.Unlock()
	if found == nil && t.triedAt == 0 && !t.pass.Forgets {
		found = f.copies.earlier(t.path)
	}
	isChecked := found == nil || t.since > 0
	var watching *watch
	if isChecked {
		watching = f.watcher.add(t.path)
	}
	if found != nil && isChecked {
		asking := now() // the watch has looked the name up, which takes either long or no time
		isValid := identityOf(unix.AT_FDCWD, t.path, unix.AT_STATX_FORCE_SYNC) == found.of
		if seconds[checking] = float64(now()-asking) / 1e9; !isValid {
			f.discard(t.file, found)
			found = nil
		}
	}
	isNew, result := found == nil, fetched{}
	if isNew {
		looking := float64(now()-began) / 1e9
		result = f.copies.fetch(t.path, t.pass.allows, func() bool { return f.isWanted(t.file) })
		if found = result.copy; result.seconds > 0 {
			seconds[reading] = looking + result.seconds
		}
	}
	f.mutex.Lock()
	t.copy, t.triedAt, t.isBusy, t.isNew = found, began, false, t.isNew || isNew
	if isChecked {
		f.watcher.remove(t.watch)
		t.checkedAt, t.watch = began, watching
	}
	if t.lacks = result.lacks; t.lacks > 0 {
		t.triedAt = 0
	}
	for k, took := range seconds {
		if took > 0 {
			f.depth.observe(kind(k), round, took)
		}
	}
	f.changed.Broadcast()
}

// The methods below take the mutex themselves.

// isWanted reports whether the file is in a window still, besides being held by its request.
func (f *fetcher) isWanted(held *file) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return held.users > 1
}

func (f *fetcher) discard(held *file, stale *localCopy) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	held.copy = nil
	f.copies.release(stale, false)
}

// An answer is that to a request to open a file. Without a file, the job opens the source.
type answer struct {
	file  *os.File
	of    identity
	isNew bool
	depth int
}

// open returns a copy that was valid at some time after since, and that this node has not changed until now. With a
// since of 0 the caller checks that itself.
func (f *fetcher) open(id int64, path string, since int64) (a answer) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	p := f.passes[id]
	if p == nil {
		return a
	}
	isForeseen := f.files[path] != nil
	t := task{f.hold(path), p, 0, since}
	defer f.release(t.file)
	if !isForeseen { // the pass's own files show how much of a large one is read
		p.surprises++
		t.pass = &pass{Findings: Findings{Devices: p.Devices}, Forgets: p.Forgets}
	}
	f.depth.hasWaited = f.depth.hasWaited || isForeseen && !t.isDone() && len(f.urgent)+len(f.ahead) > 0 &&
		len(f.blocked) == 0
	if f.complete(t); since > 0 && t.copy != nil {
		t.since = f.watcher.changedAt(t.watch)
		f.complete(t)
	}
	for t.isBusy {
		f.changed.Wait()
	}
	found := t.copy
	if a.depth = f.depth.now; found == nil {
		return a
	}
	t.isBusy = true
	f.mutex.Unlock()
	a.file = f.copies.open(found)
	f.mutex.Lock()
	a.of, a.isNew, t.isNew, t.isBusy = found.of, t.isNew, false, false
	// A small file that is only in the window makes room for the next as soon as the job has it.
	t.isSpent = since > 0 && t.users <= 2 && found.file != nil && found.of.Size <= smallBytes
	if a.file == nil || t.isSpent {
		t.copy, t.checkedAt = nil, 0
		f.copies.release(found, false)
		f.dispatch()
	}
	f.changed.Broadcast()
	return a
}

// Findings say which of a loader's files are worth a copy.
type Findings struct {
	// Devices are the slow file systems.
	Devices []uint64 `json:"devices"`
	// ReadsWhole says that loading reads most of each large file.
	ReadsWhole bool `json:"reads_whole"`
}

func (f Findings) allows(of identity) bool {
	return slices.Contains(f.Devices, of.Device) && (f.ReadsWhole || of.Size <= smallBytes)
}
