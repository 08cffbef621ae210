package python

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"

	"github.com/feedtune/feedtune/probe"
)

// Survey has every rank read its loader under orders, which survey.py defines. It
// returns a folder that holds one for each rank, until the next call.
func (o *Objective) Survey(ctx context.Context, config probe.Config, orders map[string]any) (string, error) {
	if o.team == nil {
		if err := o.start(ctx); err != nil {
			return "", probe.Redacted(err)
		}
	}
	folder, err := survey(ctx, o.team, o.scratch.Dir, o.options.runCommand(probe.Request{Config: config}, o.signature.arguments(config)), orders)
	if err != nil {
		return "", probe.Redacted(o.fail(err))
	}
	return folder, nil
}

// Survey is Objective.Survey, on copies of the script's training loader. It must come before any probe.
func (s *Script) Survey(ctx context.Context, config probe.Config, orders map[string]any) (string, error) {
	if s.job == nil {
		if err := s.start(ctx); err != nil {
			return "", probe.Redacted(err)
		}
	}
	folder, err := survey(ctx, s.team, s.sandbox.Dir, s.options.runCommand(probe.Request{Config: config}, config), orders)
	if job := s.job; err != nil {
		s.kill()
		if _, ended := errors.AsType[errGone](err); ended {
			err = job.Failure("the script ended while its loader was read", "Use --verbose to see all that it printed.")
		}
	}
	return folder, probe.Redacted(err)
}

func survey(ctx context.Context, t *team, scratch string, command, orders map[string]any) (string, error) {
	folder := filepath.Join(scratch, "survey")
	if err := os.RemoveAll(folder); err != nil {
		return "", err
	}
	maps.Copy(command, orders)
	command["op"], command["folder"] = "survey", folder
	t.send(command)
	_, err := t.collect(ctx, "surveyed")
	return folder, err
}
