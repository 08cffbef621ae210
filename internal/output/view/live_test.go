package view

import (
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

func TestAStudyIsNotSuggestedForALoaderThatMustKeepItsSettings(t *testing.T) {
	for kept, isSuggested := range map[string]bool{"": true, "loading changes Data.buffer": false} {
		study := &studies.Study{}
		study.Best, study.Finished = &probe.Summary{}, true
		study.Live = &studies.Live{Pending: "workers=5 were being tried", Kept: kept}
		if verdict := LiveVerdict(study); strings.Contains(verdict, "feedtune tune") != isSuggested {
			t.Errorf("kept since %q: %s", kept, verdict)
		}
	}
}
