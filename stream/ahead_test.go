package stream

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A slowConnections takes its time for each reply by itself, and refuses one in 30.
type slowConnections struct {
	shard  string
	mu     sync.Mutex
	random *rand.Rand
}

const latency, connectionRate = 30 * time.Millisecond, 40e3

func (s *slowConnections) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	fails := s.random.IntN(30) == 0
	s.mu.Unlock()
	reply := httptest.NewRecorder()
	if reply.Header().Set("ETag", `"1"`); fails {
		reply.WriteHeader(http.StatusServiceUnavailable)
	} else {
		http.ServeContent(reply, request, "", time.Time{}, strings.NewReader(s.shard))
	}
	time.Sleep(latency + time.Duration(float64(reply.Body.Len())/connectionRate*float64(time.Second)))
	response := reply.Result()
	response.Request = request
	return response, nil
}

func TestALateReadLeavesTheOtherConnectionsBusy(t *testing.T) {
	const workers, shards, read = 32, 64, 10_000
	for _, readsInShard := range []int{1, 4, 16} {
		synctest.Test(t, func(t *testing.T) {
			line := fmt.Sprintf("{%q:%q}\n", "txt", strings.Repeat("x", read/2-11))
			server := &slowConnections{shard: strings.Repeat(line, 2*readsInShard), random: rand.New(rand.NewPCG(1, 1))}
			count := shards * 32 / readsInShard
			dataset, err := Opener{
				Transport: server,
			}.Open(t.Context(), fmt.Sprintf("http://origin.invalid/{1..%d}.jsonl", count))
			if err != nil {
				t.Fatal(err)
			}
			began := time.Now()
			got, _, err := texts(dataset, Options{Workers: workers, BufferSize: read}, -1)
			possible := workers * 2 / (latency.Seconds() + read/connectionRate)
			share := float64(len(got)) / time.Since(began).Seconds() / possible
			if err != nil || len(slices.Compact(got)) != 1 || share < 0.9 {
				t.Errorf("shards of %d reads came at %.0f%% of what the connections could give: %v", readsInShard,
					100*share, err)
			}
		})
	}
}
