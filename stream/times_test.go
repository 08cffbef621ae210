package stream

import (
	"bytes"
	"math"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

// Without workers the stages take turns, so the server's time and the pass's own give the true shares.
func TestTheTimesOfTheStagesAreTheirShares(t *testing.T) {
	var served atomic.Int64
	data := shardOf("tar.gz", 0, 3000)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer lap(&served, time.Now())
		time.Sleep(40 * time.Millisecond)
		http.ServeContent(w, r, "", time.Unix(1, 0), bytes.NewReader(data))
	}))
	defer server.Close()
	dataset, err := Open(server.URL + "/{0..9}.tar.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer dataset.Close()
	served.Store(0)
	times, began := new(Times), time.Now()
	for _, err := range dataset.Batches(WithTimes(t.Context(), times), Options{BufferSize: 16 << 20}) {
		if err != nil {
			t.Fatal(err)
		}
	}
	whole := float64(time.Since(began))
	truth := float64(served.Load()) / whole
	reading, decoding := float64(times.Reading.Load())/whole, float64(times.Decoding.Load())/whole
	if math.Abs(reading-truth) > 0.1 || math.Abs(decoding-(1-truth)) > 0.1 {
		t.Errorf("reading %.2f and decoding %.2f, where the server took %.2f", reading, decoding, truth)
	}
	t.Log(reading, decoding, truth)
}
