package python

import (
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const soundLoaders = `tensors torch_noise all_generators rare_flips fresh_entropy generator_by_index clock slow_clocks process_id constant text unbatched
	lazily_opened_file file_opened_by_worker_init positioned_reads memory_map connection_for_each_process cache cache_of_random_samples
	generator_seeded_in_each_worker generator_seeded_on_first_use generator_in_workers_only mosaic_of_recent_samples rotated_images
	shared_descriptor_under_a_lock log_that_workers_share ragged_batches mixup_in_collate sharded_stream shuffled_stream_that_drops_the_last`

func TestTheSameTraining(t *testing.T) {
	objective := open(t, Options{Target: "testdata/sameness.py:make"})
	compare := func(name string, own, workers int, limit time.Duration) probe.Comparison {
		m, err := probe.Compare(t.Context(), objective, probe.Request{
			Config: probe.Config{"case": name, probe.Workers: workers}, Against: probe.Config{"case": name, probe.Workers: own}, Seed: 1 << 20,
		}, probe.Plan{Limit: limit, StartPatience: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		return *m.Comparison
	}
	expect := func(name string, own, workers int, want string) {
		t.Helper()
		if c := compare(name, own, workers, time.Minute); strings.Join(c.Faults, " ") != want || c.Unchecked != "" || c.Samples < 60 {
			t.Errorf("%s: got %+v, want %q", name, c, want)
		}
	}

	// Probes without workers open the file in the main process, which the real job's workers would not meet.
	if _, err := probe.Measure(t.Context(), objective, probe.Request{Config: probe.Config{"case": "lazily_opened_file"}, WillCompare: true}, brief); err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq(soundLoaders) {
		expect(name, 0, 2, "")
	}
	const draws = "draws_in_epochs draws_in_workers"
	for name, want := range map[string]string{
		"shared_descriptor": "shared_state", "shared_buffered_file_and_noise": "shared_state", "shared_archive": "shared_state",
		"copied_generator": draws, "copied_generator_among_global_draws": draws, "copied_generator_that_only_flips": draws,
		"constant_worker_seed": draws, "seed_by_worker_number": "draws_in_epochs",
		"changed_in_place": "in_place", "noise_added_in_place": "in_place", "scaled_by_worker_init": "worker_setup", "seeds_the_global_generator": "reseeding",
		"unsharded_stream": "unsharded", "stream_on_a_shared_descriptor": "other_samples",
	} {
		expect(name, 0, 2, want)
	}
	for _, name := range []string{"seeds_for_two_workers", "files_for_two_workers", "stream_shared_out_for_two"} {
		expect(name, 2, 3, "worker_count")
	}
	for name, reason := range map[string]string{"endless_stream": "too long", "hanging": "stood still"} {
		if c := compare(name, 0, 2, 500*time.Millisecond); !strings.Contains(c.Unchecked, reason) || len(c.Faults) > 0 || !objective.client.Running() {
			t.Errorf("%s: got %+v", name, c)
		}
	}
}

// A library that reads at a position, or from a map, is safe in a fork. One that seeks or holds a slot is not.
func TestRealHandlesThatWereOpenedBeforeTheFork(t *testing.T) {
	objective := open(t, Options{Target: "testdata/handles.py:make"})
	for name, want := range map[string]string{
		"hdf5": "", "lmdb_without_locks": "", "sqlite": "",
		"hdf5_through_stdio": "shared_state", "hdf5_in_a_file_object": "shared_state", "lmdb": "raises_in_worker", "server": "shared_state",
	} {
		m, err := probe.Compare(t.Context(), objective, probe.Request{
			Config: probe.Config{"case": name, probe.Workers: 2}, Against: probe.Config{"case": name, probe.Workers: 0},
		}, probe.Plan{Limit: 20 * time.Second, StartPatience: time.Minute})
		if c := m.Comparison; err != nil || strings.Join(c.Faults, " ") != want || want == "" && c.Samples == 0 {
			t.Errorf("%s: got %+v and %v, want %q", name, c, err, want)
		}
	}
}
