package fetcher

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A rig is a fetcher with one pass over a folder, and a cache of one tier.
type rig struct {
	*fetcher
	t      *testing.T
	folder string
}

func newRig(t *testing.T, tier int, limit int64, sizes ...int) rig {
	c := &cache{folder: t.TempDir()}
	for range 3 {
		file, err := os.OpenFile(filepath.Join(t.TempDir(), "part"), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
		c.tiers = append(c.tiers, file)
	}
	c.index, c.tiers = c.tiers[0], c.tiers[1:]
	c.setWord(int64(tier), limit)
	r := rig{newFetcher(newCopies(c)), t, t.TempDir()}
	for n, size := range sizes {
		r.write(n, strings.Repeat(fmt.Sprint(n%10), size))
	}
	time.Sleep(2 * tick)
	r.again()
	return r
}

func (r rig) again() {
	var status syscall.Stat_t
	_ = syscall.Stat(r.folder, &status)
	r.begin(1, 0, &pass{Findings: Findings{Devices: []uint64{status.Dev}, ReadsWhole: true}, MostDepth: 8})
}

func (r rig) path(n int) string { return filepath.Join(r.folder, fmt.Sprint(n)) }

func (r rig) write(n int, text string) {
	if err := os.WriteFile(r.path(n), []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

// read fails the test if a copy differs from the source. It says "none", "new" or "kept".
func (r rig) read(n int, since int64) string {
	a := r.open(1, r.path(n), since)
	if a.file == nil {
		return "none"
	}
	defer a.file.Close()
	copied, _ := io.ReadAll(a.file)
	if source, _ := os.ReadFile(r.path(n)); !bytes.Equal(copied, source) {
		r.t.Errorf("file %d has %.20q, and its copy %.20q", n, source, copied)
	}
	return map[bool]string{true: "new", false: "kept"}[a.isNew]
}

func (r rig) isBusy() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.inFlight > 0
}

// epoch returns how often each of those came, and the most bytes that the cache held.
func (r rig) epoch(files int) (counts map[string]int, most int64) {
	r.again()
	counts = map[string]int{}
	for n := range files {
		r.want(1, int64(n), []string{r.path(n)})
		since := now()
		r.advance(1, int64(n+1), int64(n))
		for counts[r.read(n, since)]++; r.isBusy(); {
			time.Sleep(time.Millisecond)
		}
		for tier := range 2 {
			most = max(most,
				r.copies.cache.limit(tier)-r.copies.cache.room(tier)+r.copies.cache.word(int64(firstHeldWord+tier)))
		}
	}
	return counts, most
}

func TestDataLargerThanTheCacheIsStillServedWithinTheLimit(t *testing.T) {
	for _, size := range []int{10_000, 2 * smallBytes} {
		sizes := make([]int, 25)
		for n := range sizes {
			sizes[n] = size
		}
		r := newRig(t, disk, int64(8*size), sizes...)
		r.epoch(25)
		if counts, most := r.epoch(25); counts["none"] > 0 || counts["kept"] < 5 || most > int64(8*size) {
			t.Errorf("files of %d bytes: %v, in up to %d bytes", size, counts, most)
		}
	}
}

func TestAChangeAfterTheCheckIsNoticed(t *testing.T) {
	r := newRig(t, memory, 1<<20, 5, 5, 5)
	since := now()
	r.want(1, 0, []string{r.path(0), r.path(1), r.path(2)})
	for n := range 3 {
		r.read(n, since)
	}
	r.write(0, "other")
	r.write(9, "moved")
	_, _ = os.Rename(r.path(9), r.path(1)), os.Remove(r.path(2))
	time.Sleep(2 * tick)
	if got := fmt.Sprint(r.read(0, since), " ", r.read(1, since), " ", r.read(2, since)); got != "new new none" {
		t.Errorf("got %s", got)
	}
}

func TestADamagedRecordIsAMiss(t *testing.T) {
	r := newRig(t, disk, 1<<20, 500, 500)
	r.epoch(2)
	_, _ = r.copies.cache.tiers[disk].WriteAt([]byte("x"), 300)
	_ = r.copies.cache.tiers[disk].Truncate(1000)
	if counts, _ := r.epoch(2); counts["kept"] > 0 {
		t.Errorf("got %v", counts)
	}
}

func TestOnlySettledRegularFilesOfTheSlowDevicesAreCopied(t *testing.T) {
	r := newRig(t, memory, 8<<20, 0, 2*smallBytes, 5)
	if err := syscall.Mkfifo(r.path(3), 0o600); err != nil { // opening it would block
		t.Fatal(err)
	}
	for _, n := range []int{0, 1, 3, 4} { // the large one was not announced
		if got := r.read(n, now()); got != "none" {
			t.Errorf("file %d: %s", n, got)
		}
	}
	if r.begin(1, 0, &pass{MostDepth: 8}); r.read(2, now()) != "none" {
		t.Error("a file of a fast device was copied")
	}
	if recent := (identity{Changed: time.Now().UnixNano()}); !recent.isRecent() {
		t.Error("a file that has just been written counts as settled")
	}
}
