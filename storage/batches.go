package storage

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// SetTrialBatches stores the batch times of a trial that has not ended.
func (db *DB) SetTrialBatches(trialID int, batches []probe.Batch) error {
	return db.updateTrial(trialID, "INSERT OR REPLACE INTO trial_batches VALUES (?, ?)", encodeBatches(batches))
}

// GetTrialBatches returns the batch times of a trial, or none if it has none.
func (db *DB) GetTrialBatches(trialID int) ([]probe.Batch, error) {
	var data []byte
	if err := db.one(nil, &data, "SELECT data FROM trial_batches WHERE trial_id = ?", trialID); err != nil {
		return nil, err
	}
	batches, err := decodeBatches(data)
	return batches, db.explain(err)
}

// encodeBatches writes three signed varints for each batch: the nanoseconds
// since the last one ended, the nanoseconds waited, and twice the samples, plus
// 1 at a new epoch.
func encodeBatches(batches []probe.Batch) []byte {
	data := make([]byte, 0, 8*len(batches))
	var last time.Duration
	for _, batch := range batches {
		samples := int64(batch.Samples) * 2
		if batch.NewEpoch {
			samples++
		}
		for _, n := range [...]int64{int64(batch.End - last), int64(batch.Wait), samples} {
			data = binary.AppendVarint(data, n)
		}
		last = batch.End
	}
	return data
}

func decodeBatches(data []byte) ([]probe.Batch, error) {
	var batches []probe.Batch
	var last time.Duration
	for len(data) > 0 {
		var fields [3]int64
		for i := range fields {
			value, size := binary.Varint(data)
			if size <= 0 {
				return nil, errors.New("a trial's batch times are cut short")
			}
			fields[i], data = value, data[size:]
		}
		last += time.Duration(fields[0])
		batches = append(batches, probe.Batch{
			End: last, Wait: time.Duration(fields[1]), Samples: int(fields[2] >> 1), NewEpoch: fields[2]&1 == 1,
		})
	}
	return batches, nil
}
