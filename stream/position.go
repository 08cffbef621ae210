package stream

import "fmt"

// A Position is a place in a pass. It can be saved as JSON, and given to Options.From
// with any Workers, Prefetch, BatchSize and BufferSize.
type Position struct {
	// These say which pass it is. Shards is a digest of the files' names.
	Revision      string `json:"revision,omitempty"`
	Seed          uint64 `json:"seed"`
	Shards        string `json:"shards"`
	Rank          int    `json:"rank"`
	WorldSize     int    `json:"world_size"`
	ShuffleBuffer int    `json:"shuffle_buffer"`

	// Count is the number of samples that this rank has delivered. The last Skip
	// of them are from the shuffled block that begins at Block.
	Count int64  `json:"count"`
	Block Cursor `json:"block"`
	Skip  int    `json:"skip"`
}

// A Cursor points at a record.
type Cursor struct {
	// Shard counts the rank's files, in the order of the seed, and Record that file's records.
	Shard  int `json:"shard"`
	Record int `json:"record"`
	// Offset is the nearest byte from which the record can be read. In a compressed shard it is 0.
	Offset  int64  `json:"offset"`
	Version string `json:"version,omitempty"`
}

// A place is the Position after a sample, without what all of a pass share.
type place struct {
	pass  *Position
	block Cursor
	skip  int
	count int64
}

// Position returns the position after the batch's last sample.
func (b Batch) Position() Position {
	if len(b) == 0 || b[len(b)-1].after.pass == nil {
		return Position{}
	}
	last := b[len(b)-1].after
	p := *last.pass
	p.Block, p.Skip, p.Count = last.block, last.skip, last.count
	return p
}

// start returns where a pass begins.
func (d *Dataset) start(options Options) (*Position, error) {
	p := &Position{
		Revision: d.Revision(), Seed: options.Seed, Shards: d.digest, Rank: options.Rank, WorldSize: options.WorldSize,
		ShuffleBuffer: options.ShuffleBuffer,
	}
	saved := options.From
	if saved == nil {
		return p, nil
	}
	for _, fact := range [][3]any{
		{"revision", saved.Revision, p.Revision}, {"seed", saved.Seed, p.Seed},
		{"list of shards", saved.Shards, p.Shards},
		{"rank", saved.Rank, p.Rank}, {"world size", saved.WorldSize, p.WorldSize},
		{"shuffle buffer", saved.ShuffleBuffer, p.ShuffleBuffer},
	} {
		if fact[1] != fact[2] {
			return nil, fmt.Errorf("cannot resume: the position was saved with the %s %v, and it is now %v; use the "+
				"same, or start the pass anew", fact[:]...)
		}
	}
	if min(saved.Block.Offset, int64(saved.Block.Shard), int64(saved.Block.Record), int64(saved.Skip),
		saved.Count-int64(saved.Skip)) < 0 {
		return nil, fmt.Errorf("cannot resume: the position %+v is damaged; start the pass anew", *saved)
	}
	*p = *saved
	return p, nil
}
