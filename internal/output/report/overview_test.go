package report

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/compare"
	"github.com/feedtune/feedtune/internal/task/sweep"
)

func TestOverviewsInABrowser(t *testing.T) {
	study := subject(t, markup, 15*time.Second).Study
	table := &sweep.Table{Sweep: markup,
		Kinds: []sweep.Kind{
			{Name: "A", Nodes: []string{"n1", markup}, Cells: []sweep.KindCell{
				{Cell: markup, Rate: study.Best.Rate, Config: study.Best.Config},
			}},
		},
		Rows: []*sweep.Row{{Node: "n1", Kind: "A", Cell: markup, Best: study.Best}, {
			Node: markup, Kind: "A", Cell: markup, Best: study.Baseline, Slow: true, Cause: markup,
		}}}
	ofSweep, sweepErr := Sweep(table)
	ofLibraries, err := Comparison([]compare.Row{
		{Record: compare.Record{Library: "webdataset", Comparison: markup, Conditions: markup}, Rank: 1, Study: study},
		{Record: compare.Record{Library: "missing", Error: markup}, Study: &studies.Study{}},
	})
	ctx := browser(t)
	const look = `({Ran: document.title == 'ran' || !!document.querySelector('img, #injected, script'),
		Traceback: document.querySelector('ul').textContent,
		Overflows: document.documentElement.scrollWidth > innerWidth,
		Plots: document.querySelectorAll('svg rect, svg circle, svg .barred').length})`
	for name, path := range map[string]string{
		"sweep": saved(t, ofSweep, sweepErr), "comparison": saved(t, ofLibraries, err),
	} {
		for _, width := range []int64{1300, 360} {
			err := chromedp.Do(ctx, chromedp.EmulateViewport(width, 900), chromedp.Navigate("file://"+path))
			seen, lookErr := chromedp.Run(ctx, chromedp.Evaluate[sight](look))
			picture, pictureErr := chromedp.Run(ctx, chromedp.FullScreenshot(100))
			if err := errors.Join(err, lookErr, pictureErr); err != nil || seen.Ran || seen.Overflows ||
				seen.Plots != 2 || !strings.Contains(seen.Traceback, markup) {
				t.Errorf("%s at %d: %+v, %v", name, width, seen, err)
			}
			if *screenshots != "" {
				_ = os.WriteFile(filepath.Join(*screenshots, fmt.Sprint(name, "-", width, ".png")), picture, 0o600)
			}
		}
	}
}
