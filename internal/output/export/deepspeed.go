package export

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/feedtune/feedtune/internal/output/inplace"
)

// To DeepSpeed the loader's batch is the micro batch. The total is that times the accumulation and the ranks.
const microBatchKey, totalBatchKey = "train_micro_batch_size_per_gpu", "train_batch_size"

// isDeepSpeed is needed because other trainers call the loader's own batch train_batch_size.
func isDeepSpeed(name string, table *inplace.Table) bool {
	signs := []string{
		microBatchKey, "zero_optimization", "steps_per_print", "wall_clock_breakdown", "gradient_clipping",
	}
	if strings.EqualFold(filepath.Ext(name), ".json") {
		signs = append(signs, "gradient_accumulation_steps")
	}
	return table.Has(microBatchKey) || table.Has(totalBatchKey) && slices.ContainsFunc(signs, table.Has)
}

// setMicroBatch keeps the total in proportion, since DeepSpeed refuses to start otherwise.
func setMicroBatch(table *inplace.Table, values map[string]string, size int) (notes []string, err error) {
	micro, _ := strconv.Atoi(table.Literal(microBatchKey))
	if micro <= 0 { // such as "auto"
		return []string{fmt.Sprintf("%s is left to the trainer; give that a batch size of %d", microBatchKey, size)},
			nil
	}
	values[microBatchKey] = strconv.Itoa(size)
	if !table.Has(totalBatchKey) || micro == size || strings.Trim(table.Literal(totalBatchKey), `"'`) == "auto" {
		return nil, nil
	}
	total, err := strconv.Atoi(table.Literal(totalBatchKey))
	if err != nil || total%micro != 0 {
		return nil,
			fmt.Errorf("%s is no multiple of %s, so nothing was changed; fix one of them", totalBatchKey, microBatchKey)
	}
	values[totalBatchKey] = strconv.Itoa(total / micro * size)
	return []string{
		fmt.Sprintf("%s follows the micro batch, from %d to %s; to keep it, change gradient_accumulation_steps",
			totalBatchKey, total, values[totalBatchKey]),
	}, nil
}
