package report

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

var screenshots = flag.String("screenshots", "", "keep the browser's screenshots in this folder")

const markup = `<img src=x onerror="document.title='ran'"></pre></svg><b id=injected>`

func subject(t testing.TB, name string, budget time.Duration) Subject {
	loader := &simulate.Loader{
		Start: 50 * time.Millisecond, Noise: 0.04, Jitter: 0.1, Load: simulate.PerSample(2 * time.Millisecond),
		Fail: func(c probe.Config) error {
			if c.Int(probe.Workers) > 12 {
				return errors.New(markup + strings.Repeat("x", 300))
			}
			return nil
		},
		Usage: func(c probe.Config) host.Usage {
			return host.Usage{
				Resources: host.Resources{Memory: host.Use{Used: int64(1+c.Int(probe.Workers)) << 27, Limit: 1 << 36}},
			}
		},
	}
	var space studies.Space
	for _, knob := range [][2]string{{probe.Workers, "0..16"}, {probe.Prefetch, "1..8"}, {probe.BatchSize, "8..40"}} {
		spec, _ := studies.ParseSpec(knob[0], knob[1])
		space = append(space, studies.Knob{Name: knob[0], Values: spec.Values()})
	}
	space = append(space, studies.Knob{Name: "mode", Values: probe.Values{"plain", markup}})
	study, err := tuner.Tune(t.Context(), loader,
		tuner.Options{
			Name: name, Budget: budget, Definition: studies.Definition{
				Space: space, Sampler: studies.SamplerRandom, Host: host.Info{Cores: 16},
			},
		})
	if err != nil {
		t.Fatal(err)
	}
	m, _ := probe.Measure(t.Context(), loader, probe.Request{Config: study.Best.Config}, probe.ReportPlan(time.Second))
	return Subject{Study: study, Command: "feedtune tune " + markup, OfBest: m.Batches}
}

func saved(t *testing.T, text []byte, err error) string {
	path := filepath.Join(t.TempDir(), "report.html")
	if err := errors.Join(err, os.WriteFile(path, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func browser(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx,
		append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox,
			chromedp.ExecPath(testenv.Tool(t, "debian/run/chromium")),
			chromedp.WSURLReadTimeout(time.Minute), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

type sight struct {
	Ran, Overflows, SideBySide bool
	Name, Traceback, Page      string
	Plots, Crosses             int
	SmallestText               float64
}

func TestInABrowser(t *testing.T) {
	text, err := HTML([]Subject{subject(t, markup, 30*time.Second), subject(t, "second", 15*time.Second)})
	ctx, path := browser(t), saved(t, text, err)
	const look = `({
		Ran: document.title == 'ran' || !!document.querySelector('img, #injected, script'),
		Name: document.querySelector('h2').textContent, Traceback: document.querySelector('h3 + pre').textContent,
		Page: getComputedStyle(document.body).backgroundColor,
		Overflows: document.documentElement.scrollWidth > innerWidth,
		SideBySide: new Set([...document.querySelectorAll('section')].map(s => s.offsetTop)).size == 1,
		Plots: [...document.querySelectorAll('section:first-child svg')]
			.filter(s => s.querySelector('circle, rect, polyline[points*=","]')).length,
		Crosses: document.querySelectorAll('svg[aria-label="Workers by prefetch"] .barred').length,
		SmallestText: Math.min(...[...document.querySelectorAll('svg')].map(s => 12 * s.clientWidth / 400)),
	})`
	for _, c := range []struct {
		media, scheme string
		width         int64
	}{{"screen", "light", 1300}, {"screen", "dark", 1300}, {"screen", "light", 360}, {"print", "dark", 720}} {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Media: c.media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: c.scheme}},
		})
		loadErr := chromedp.Do(ctx, chromedp.EmulateViewport(c.width, 900), chromedp.Navigate("file://"+path))
		seen, lookErr := chromedp.Run(ctx, chromedp.Evaluate[sight](look))
		picture, pictureErr := chromedp.Run(ctx, chromedp.FullScreenshot(100))
		if err := errors.Join(err, loadErr, lookErr, pictureErr); err != nil {
			t.Fatal(err)
		}
		if seen.Ran || !strings.Contains(seen.Name, markup) || !strings.Contains(seen.Traceback, markup) {
			t.Errorf("%v: markup did not stay text: %+v", c, seen)
		}
		isDark := seen.Page != "rgb(255, 255, 255)"
		if seen.Overflows || seen.Plots != 10 || seen.Crosses == 0 || seen.SmallestText < 9 ||
			seen.SideBySide != (c.width > 1000) || isDark != (c.scheme == "dark" && c.media == "screen") {
			t.Errorf("%v: %+v", c, seen)
		}
		if *screenshots != "" {
			_ = os.WriteFile(filepath.Join(*screenshots, fmt.Sprint(c.media, "-", c.scheme, "-", c.width, ".png")),
				picture, 0o600)
		}
	}
}

func TestALiveJobHasOneTimeAxis(t *testing.T) {
	job := subject(t, "live", 15*time.Second)
	own, more := probe.Config{probe.Workers: 0, probe.Prefetch: 2}, probe.Config{probe.Workers: 4, probe.Prefetch: 2}
	job.Trials, job.OfBest, job.Live = nil, nil, &studies.Live{
		Timeline: []studies.Moment{
			{Seconds: 5, Rate: 100, WaitShare: 0.8, Config: own},
			{Seconds: 8, Rate: 400, Config: more, IsTry: true},
			{Seconds: 30, Rate: 400, Config: more},
		},
		Passes:      []studies.Pass{{Number: 1, To: 12}, {Number: 2, From: 15, To: 30}},
		OtherPasses: []studies.Pass{{Number: 1, From: 12, To: 15}},
		Changes:     []studies.LiveChange{{Seconds: 8, From: own, To: more, Cause: markup}},
	}
	text, err := HTML([]Subject{job})
	ctx, path := browser(t), saved(t, text, err)
	const look = `['.timeline svg', '.timeline polyline.answer', '.timeline rect', '.timeline .change', '#injected']
		.map(selector => document.querySelectorAll(selector).length)`
	loadErr := chromedp.Do(ctx, chromedp.Navigate("file://"+path))
	seen, err := chromedp.Run(ctx, chromedp.Evaluate[[5]int](look))
	// The prefetch is a constant, and so has no panel.
	if err := errors.Join(err, loadErr); err != nil || seen != [5]int{1, 3, 2, 1, 0} {
		t.Error(seen, err)
	}
}

func BenchmarkAReportOfTwoThousandTrials(b *testing.B) {
	large := subject(b, "large", 30*time.Minute)
	if len(large.Trials) < 2000 {
		b.Fatalf("there are only %d trials", len(large.Trials))
	}
	large.Trials = large.Trials[:2000]
	for b.Loop() {
		text, err := HTML([]Subject{large})
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(len(text))/1e6, "MB")
	}
}
