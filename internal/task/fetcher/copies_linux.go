package fetcher

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A file of up to smallBytes is a record of the cache. A larger one has a file of its own, which opens at once.
	smallBytes = 1 << 20
	// The cache's first tier keeps a part free of records, for the files that are about to be read.
	windowPart, mostWindowBytes = 4, 256 << 20
)

var buffers = sync.Pool{New: func() any { return new([contentAt + smallBytes + keyBytes]byte) }}

// A localCopy is a record, or else a file of its own. It never changes.
type localCopy struct {
	path   string
	of     identity
	record *record
	file   *os.File
	tier   int
}

// copies keeps them within the cache's limits.
type copies struct {
	cache *cache
	mutex sync.Mutex
	// held is the bytes in files of their own, by tier, and files their number.
	held             [2]int64
	files, mostFiles int
	// idle holds the large ones that no window wants, by their path, and order the latest last.
	idle  map[string]*localCopy
	order []string
}

func newCopies(c *cache) *copies {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // with 0, it makes only records
	all := &copies{cache: c, idle: map[string]*localCopy{}, mostFiles: int(min(limit.Cur/2, 1<<20))}
	all.enforce()
	return all
}

// earlier returns the copy from an earlier pass, or nil. The caller must release it.
func (c *copies) earlier(path string) *localCopy {
	c.mutex.Lock()
	found := c.idle[path]
	delete(c.idle, path)
	c.mutex.Unlock()
	if found != nil {
		return found
	}
	if r, of := c.cache.find(path); r != nil {
		return &localCopy{path: path, of: of, record: r}
	}
	return nil
}

// A fetched is what came of an attempt.
type fetched struct {
	copy *localCopy
	// seconds is the time to the first bytes, or 0. lacks is the size for which there was no room, or 0.
	seconds float64
	lacks   int64
}

// fetch takes the room first, so that no file is read for nothing.
func (c *copies) fetch(path string, allows func(identity) bool, isWanted func() bool) (result fetched) {
	began, of := time.Now(), identityOf(unix.AT_FDCWD, path, 0)
	if of.Size == 0 || !allows(of) { // opening a pipe or a device would have an effect
		return result
	}
	made, size := &localCopy{path: path}, of.Size
	r, had := c.cache.find(path)
	if size > smallBytes || had != of && !c.cache.hasRoomFor(size) {
		if made = c.allocate(path, size); made == nil {
			return fetched{lacks: size}
		}
	}
	defer func() {
		if result.copy == nil {
			c.release(made, false)
		}
	}()
	source, of := openSource(path, size)
	if source == nil {
		return result
	}
	defer source.Close()
	buffer := buffers.Get().(*[contentAt + smallBytes + keyBytes]byte)
	defer buffers.Put(buffer)
	chunk := buffer[:min(size, smallBytes)]
	_, err := io.ReadFull(source, chunk)
	if result.seconds = time.Since(began).Seconds(); err == nil && made.file == nil {
		if had != of {
			r = c.cache.put(path, of, chunk)
		}
		if made.record = r; r == nil { // others have taken the last room
			if made = c.allocate(path, size); made == nil {
				return fetched{lacks: size}
			}
		}
	}
	for left := size; made.file != nil && left > 0 && err == nil; {
		if _, err = made.file.Write(chunk); left > smallBytes && !isWanted() {
			err = os.ErrClosed
		}
		if left -= int64(len(chunk)); err == nil {
			chunk = buffer[:min(left, smallBytes)]
			_, err = io.ReadFull(source, chunk)
		}
	}
	if err == nil {
		made.of, result.copy = of, made
	}
	return result
}

func (c *copies) mayFit(size int64) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.tierFor(size) >= 0
}

// tierFor drops idle copies until one has room, or returns -1. The latest are dropped first, since a job that reads
// its files in a cycle needs those last.
func (c *copies) tierFor(size int64) int {
	for {
		for tier := range slices.Backward(c.cache.tiers) { // a large file is read once, in order, as suits a disk
			if size <= smallBytes {
				tier = len(c.cache.tiers) - 1 - tier
			}
			if c.held[tier]+size <= c.cache.room(tier) && c.files < c.mostFiles {
				return tier
			}
		}
		if size > max(c.cache.room(0), c.cache.room(len(c.cache.tiers)-1)) || !c.dropLatest() {
			return -1
		}
	}
}

func (c *copies) dropLatest() bool {
	for n := len(c.order); n > 0; n-- {
		path := c.order[n-1]
		if c.order = c.order[:n-1]; c.idle[path] != nil {
			c.drop(c.idle[path])
			delete(c.idle, path)
			return true
		}
	}
	return false
}

func (c *copies) allocate(path string, size int64) *localCopy {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	tier := c.tierFor(size)
	if tier < 0 {
		return nil
	}
	file, err := c.cache.newFile(tier)
	if err != nil {
		return nil
	}
	c.held[tier], c.files = c.held[tier]+size, c.files+1
	c.publish()
	return &localCopy{path: path, of: identity{Size: size}, file: file, tier: tier}
}

func (c *copies) drop(l *localCopy) {
	c.held[l.tier], c.files = c.held[l.tier]-l.of.Size, c.files-1
	_ = l.file.Close()
}

// release takes nil too. It keeps a large copy that is still valid.
func (c *copies) release(l *localCopy, isValid bool) {
	if l == nil || l.file == nil {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if isValid && l.of.Size > smallBytes && c.idle[l.path] == nil {
		c.idle[l.path], c.order = l, append(c.order, l.path)
	} else {
		c.drop(l)
	}
}

func (c *copies) publish() {
	window := int64(mostWindowBytes)
	for tier := range c.cache.tiers {
		reserved := min(window, c.cache.limit(tier)/windowPart)
		if c.cache.reserve(tier, c.held[tier], reserved); reserved > 0 {
			window = 0
		}
	}
}

// enforce gives room back once the cache's limits have fallen.
func (c *copies) enforce() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for tier := range c.cache.tiers {
		for hasMore := true; hasMore && c.held[tier] > max(0, c.cache.room(tier)); {
			hasMore = c.dropLatest()
		}
	}
	if len(c.order) > 2*len(c.idle) {
		seen := map[string]bool{}
		c.order = slices.DeleteFunc(c.order, func(path string) (isStale bool) {
			isStale, seen[path] = seen[path] || c.idle[path] == nil, true
			return isStale
		})
	}
	c.publish()
}

// open returns a file with a position of its own, or nil for a copy that is gone or damaged.
func (c *copies) open(l *localCopy) *os.File {
	var opened *os.File
	var err error
	if l.file != nil {
		opened, err = os.Open(fmt.Sprintf("/proc/self/fd/%d", l.file.Fd()))
	} else {
		buffer := buffers.Get().(*[contentAt + smallBytes + keyBytes]byte)
		defer buffers.Put(buffer)
		if opened, err = c.cache.newFile(memory); err == nil {
			_, err = opened.WriteAt(c.cache.read(l.path, l.record, l.of, buffer[:]), 0)
		}
	}
	if err != nil || identityOf(int(opened.Fd()), "", unix.AT_EMPTY_PATH).Size != l.of.Size {
		_ = opened.Close()
		return nil
	}
	_ = resemble(opened, l.of) // older kernels leave it the time of the copying
	return opened
}
