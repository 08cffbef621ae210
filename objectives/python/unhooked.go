package python

import (
	"context"
	"time"

	"github.com/feedtune/feedtune/internal/process/pythonhook"
	"github.com/feedtune/feedtune/probe"
)

// watchHook ends the context once the job runs PyTorch without the hook, since it would train on unseen.
func (l *scriptLauncher) watchHook(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	leader := l.job.Pid()
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(500 * time.Millisecond):
			}
			if usesTorch, isHooked := pythonhook.Survey(leader, l.hookedFile()); usesTorch && !isHooked {
				cancel(&probe.Failure{
					Code: probe.Crashed, Message: "the script's Python started without feedtune's hook",
					Remedy: pythonhook.Remedy + " " + otherWays,
				})
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (l *scriptLauncher) hookedFile() string { return l.file("hooked") }
