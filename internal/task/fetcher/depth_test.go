package fetcher

import "testing"

// settle runs a job that always waits, on a store that serves that many requests at once, and returns the range of the
// depth in the second half.
func settle(d *depth, capacity int, seconds float64) (low, high int) {
	low = d.most
	for request := range 40_000 {
		d.hasWaited = true
		if d.observe(reading, d.round, seconds*max(1, float64(d.now)/float64(capacity))); request > 20_000 {
			low, high = min(low, d.now), max(high, d.now)
		}
	}
	return low, high
}

func TestTheDepthGrowsUntilTheStoreSlowsDown(t *testing.T) {
	for _, c := range []struct{ most, capacity, low, high int }{
		{256, 1000, 256, 256}, {24, 1000, 24, 24}, {256, 40, 40, 92}, {256, 16, 16, 38},
	} {
		var d depth
		d.bound(c.most)
		if low, high := settle(&d, c.capacity, 0.03); low < c.low || high > c.high {
			t.Errorf("%+v: from %d to %d", c, low, high)
		}
	}
}

func TestTheDepthBacksOffFromAStoreThatBecomesSlowAndThenRecovers(t *testing.T) {
	var d depth
	d.bound(256)
	settle(&d, 1000, 0.01)
	for d.now > leastDepth {
		before := d.now
		for range before {
			d.observe(reading, d.round, 0.1)
		}
		if d.now >= before {
			t.Fatalf("it stays at %d", before)
		}
	}
	if low, _ := settle(&d, 1000, 0.1); low != 256 {
		t.Errorf("it recovers only to %d", low)
	}
}

func TestTheDepthStaysWhileTheJobDoesNotWaitOrOnlySomeRequestsAreLate(t *testing.T) {
	var d depth
	d.bound(256)
	for request := range 1000 {
		d.observe(checking, d.round, 0.01*float64(1+request/100*(request%3)))
	}
	if d.now != firstDepth {
		t.Errorf("got %d", d.now)
	}
}
