package stream

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// A damageLog keeps the first fault of each file.
type damageLog struct {
	mu     sync.Mutex
	faults map[string]*RecordError
}

func (l *damageLog) add(fault *RecordError) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faults == nil {
		l.faults = map[string]*RecordError{}
	}
	if l.faults[fault.Shard] == nil {
		l.faults[fault.Shard] = fault
	}
}

// Damaged returns the first fault of each file in which any pass with SkipDamaged has met one, by name.
func (d *Dataset) Damaged() []*RecordError {
	d.damage.mu.Lock()
	defer d.damage.mu.Unlock()
	return slices.SortedFunc(maps.Values(d.damage.faults), func(a, b *RecordError) int {
		return strings.Compare(a.Shard, b.Shard)
	})
}
