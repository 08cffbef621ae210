// Package slowfs mounts a folder through FUSE, with the latency of a network file system.
package slowfs

import (
	"context"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// A Mount counts what its store is asked for.
type Mount struct {
	*fuse.Server
	// Latency is that of looking a file up, of opening it, and of asking for its attributes. Each MiB takes it too.
	Latency                  time.Duration
	Opens, Bytes, MostAtOnce atomic.Int64
	atOnce                   atomic.Int64
}

// New shows source at target. The kernel keeps names and attributes for a second, as it does under rclone.
func New(source, target string, latency time.Duration) (*Mount, error) {
	m := &Mount{Latency: latency}
	root := &fs.LoopbackRoot{Path: source}
	top := &node{&fs.LoopbackNode{RootData: root}, m}
	root.RootNode = top
	var err error
	m.Server, err = fs.Mount(target, top, &fs.Options{
		EntryTimeout: new(time.Second), AttrTimeout: new(time.Second),
		MountOptions: fuse.MountOptions{
			DirectMount: true, MaxBackground: 512, DisableReadDirPlus: true, DisableXAttrs: true,
			ExtraCapabilities: fuse.CAP_PARALLEL_DIROPS,
		},
	})
	return m, err
}

func (m *Mount) wait(share float64) {
	now := m.atOnce.Add(1)
	for most := m.MostAtOnce.Load(); now > most && !m.MostAtOnce.CompareAndSwap(most, now); {
		most = m.MostAtOnce.Load()
	}
	time.Sleep(time.Duration(share * float64(m.Latency)))
	m.atOnce.Add(-1)
}

type node struct {
	*fs.LoopbackNode
	mount *Mount
}

// attributeShare of the latency is that of a request which moves no data.
const attributeShare = 0.25

func (n *node) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &node{child.(*fs.LoopbackNode), n.mount}
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	found, errno := n.LoopbackNode.Lookup(ctx, name, out)
	if errno != 0 || !found.IsDir() {
		n.mount.wait(attributeShare)
	}
	return found, errno
}

func (n *node) Getattr(ctx context.Context, f fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	if !n.IsDir() && f == nil {
		n.mount.wait(attributeShare)
	}
	return n.LoopbackNode.Getattr(ctx, f, out)
}

func (n *node) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	n.mount.Opens.Add(1)
	n.mount.wait(1 - attributeShare)
	handle, options, errno := n.LoopbackNode.Open(ctx, flags)
	if errno != 0 {
		return nil, 0, errno
	}
	return file{handle.(loopback), n.mount}, options, 0
}

// loopback leaves out the passthrough, with which reads would not come here.
type loopback interface {
	fs.FileReader
	fs.FileWriter
	fs.FileReleaser
	fs.FileGetattrer
	fs.FileSetattrer
}

type file struct {
	loopback
	mount *Mount
}

func (f file) Read(ctx context.Context, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	f.mount.Bytes.Add(int64(len(into)))
	f.mount.wait(float64(len(into)) / (1 << 20))
	return f.loopback.Read(ctx, into, offset)
}
