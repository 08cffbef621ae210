package fetcher

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// This is the other side of python/feedtune_agent/cache/store.py, which describes the format.
const (
	memory, disk                                  = 0, 1
	firstHeldWord, firstReservedWord, firstBucket = 6, 8, 11
	keyBytes, buckets, longestChain               = 16, 1 << 22, 256
	headerBytes, wordBytes, ourParts              = keyBytes + 16, 8, 2
	contentAt                                     = headerBytes + ourParts*wordBytes + identityBytes
)

var native = binary.NativeEndian

// A Handle names the cache's files in the process that holds them.
type Handle struct {
	PID int `json:"pid"`
	// Files holds the descriptor and the inode of the index, and then of each tier.
	Files [][2]uint64 `json:"files"`
	// Folder is that of the second tier.
	Folder string `json:"folder"`
}

func (h Handle) path(file int) string { return fmt.Sprintf("/proc/%d/fd/%d", h.PID, h.Files[file][0]) }

func (h Handle) isAlive(file int) bool {
	var status unix.Stat_t
	return unix.Stat(h.path(file), &status) == nil && status.Ino == h.Files[file][1]
}

type cache struct {
	index     *os.File
	tiers     []*os.File
	folder    string
	appending sync.Mutex
}

func openCache(h Handle) (*cache, error) {
	var files []*os.File
	for i := range h.Files {
		file, err := os.OpenFile(h.path(i), os.O_RDWR|min(i, 1)*os.O_APPEND, 0)
		if err != nil || !h.isAlive(i) {
			return nil, cmp.Or(err, os.ErrNotExist)
		}
		files = append(files, file)
	}
	if len(files) < 2 {
		return nil, errors.New("the cache has no tier")
	}
	return &cache{index: files[0], tiers: files[1:], folder: h.Folder}, nil
}

// word returns 0 for one that was never set.
func (c *cache) word(place int64) int64 {
	var word [wordBytes]byte
	_, _ = c.index.ReadAt(word[:], place*wordBytes)
	return int64(native.Uint64(word[:]))
}

func (c *cache) setWord(place, value int64) {
	_, _ = c.index.WriteAt(native.AppendUint64(nil, uint64(value)), place*wordBytes) // a failure loses a record
}

func (c *cache) limit(tier int) int64 { return c.word(int64(tier)) }

// room is what a tier may have besides its records.
func (c *cache) room(tier int) int64 {
	var status unix.Stat_t
	if unix.Fstat(int(c.tiers[tier].Fd()), &status) != nil {
		return 0
	}
	return c.limit(tier) - status.Size
}

func (c *cache) reserve(tier int, held, reserved int64) {
	c.setWord(firstHeldWord+int64(tier), held)
	c.setWord(firstReservedWord+int64(tier), max(held, reserved))
}

// newFile returns one without a name, which lives beside a tier.
func (c *cache) newFile(tier int) (*os.File, error) {
	if tier == disk {
		return os.OpenFile(c.folder, os.O_RDWR|unix.O_TMPFILE, 0o600)
	}
	fd, err := unix.MemfdCreate("feedtune-copy", unix.MFD_CLOEXEC)
	return os.NewFile(uintptr(fd), ""), err
}

func keyOf(path string) (key []byte, bucket int64) {
	sum := sha256.Sum256([]byte("a copy of " + path))
	return sum[:keyBytes], firstBucket + int64(binary.LittleEndian.Uint32(sum[:]))%buckets
}

// A record is where a file's content lies.
type record struct {
	tier     int
	offset   int64
	checksum uint32
}

func (c *cache) takes(tier int, content int64) bool {
	return c.room(tier)-c.word(firstReservedWord+int64(tier)) >= contentAt+content+keyBytes
}

func (c *cache) hasRoomFor(content int64) bool {
	return c.takes(memory, content) || c.takes(len(c.tiers)-1, content)
}

// put returns nil if there is no room.
func (c *cache) put(path string, of identity, content []byte) *record {
	key, bucket := keyOf(path)
	size := int64(contentAt + len(content) + keyBytes)
	c.appending.Lock()
	defer c.appending.Unlock()
	for tier, file := range c.tiers {
		if !c.takes(tier, int64(len(content))) {
			continue
		}
		r := &record{tier: tier, checksum: checksumOf(tier, of, content)}
		head := native.AppendUint64(bytes.Clone(key), uint64(c.word(bucket)))
		head = native.AppendUint32(native.AppendUint32(head, ourParts), r.checksum)
		head = native.AppendUint64(native.AppendUint64(head, identityBytes), uint64(len(content)))
		written, _ := unix.Writev(int(file.Fd()), [][]byte{head, of.bytes(), content, key})
		end, err := file.Seek(0, io.SeekCurrent)
		if int64(written) != size || err != nil {
			return nil
		}
		r.offset = end - size
		c.setWord(bucket, 2*(r.offset+1)+int64(tier))
		return r
	}
	return nil
}

func checksumOf(tier int, of identity, content []byte) uint32 {
	if tier == memory {
		return 0
	}
	return crc32.Update(crc32.ChecksumIEEE(of.bytes()), crc32.IEEETable, content)
}

// find returns the latest record of a path, or nil.
func (c *cache) find(path string) (r *record, of identity) {
	key, bucket := keyOf(path)
	pointer, head := c.word(bucket), make([]byte, contentAt)
	for range longestChain {
		r = &record{tier: int(pointer & 1), offset: pointer/2 - 1}
		if r.offset < 0 || r.tier >= len(c.tiers) {
			break
		}
		if _, err := c.tiers[r.tier].ReadAt(head, r.offset); err != nil {
			break
		}
		if bytes.Equal(head[:keyBytes], key) {
			r.checksum = native.Uint32(head[headerBytes-4:])
			_, _ = binary.Decode(head[contentAt-identityBytes:], native, &of) // it has that length
			return r, of
		}
		pointer = int64(native.Uint64(head[keyBytes:]))
	}
	return nil, identity{}
}

// read returns nil for a record that is gone or damaged.
func (c *cache) read(path string, r *record, of identity, buffer []byte) []byte {
	if of.Size < 0 || contentAt+of.Size+keyBytes > int64(len(buffer)) {
		return nil
	}
	whole := buffer[:contentAt+of.Size+keyBytes]
	_, err := c.tiers[r.tier].ReadAt(whole, r.offset)
	key, _ := keyOf(path)
	content := whole[contentAt : contentAt+of.Size]
	isSame := bytes.HasPrefix(whole, key) && bytes.HasSuffix(whole, key) &&
		bytes.HasSuffix(whole[:contentAt], of.bytes())
	if err != nil || !isSame || checksumOf(r.tier, of, content) != r.checksum {
		return nil
	}
	return content
}
