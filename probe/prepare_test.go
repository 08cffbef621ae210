package probe

import (
	"context"
	"testing"
	"time"
)

// A slowToPrepare takes a minute before each probe, and then 10 ms for each batch.
type slowToPrepare struct{ now time.Duration }

func (s *slowToPrepare) Now() time.Duration { return s.now }

func (s *slowToPrepare) Prepare(context.Context) error {
	s.now += time.Minute
	return nil
}

func (s *slowToPrepare) Run(_ context.Context, _ Request, recorder *Recorder) error {
	const each = 10 * time.Millisecond
	for end := each; recorder.Batch(Batch{End: end, Wait: each, Samples: 1}); end += each {
		s.now += each
	}
	return nil
}

func TestPreparingTakesNoneOfAProbesTime(t *testing.T) {
	objective := new(slowToPrepare)
	_, err := Measure(t.Context(), objective, Request{},
		Plan{MinWindow: time.Second, MaxWindow: time.Second, Limit: 5 * time.Second})
	if probed := objective.now - time.Minute; err != nil || probed < time.Second || probed > 2*time.Second {
		t.Errorf("%v after %s", err, probed)
	}
}
