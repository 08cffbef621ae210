package host

import "context"

// Weigh calls ReadResources.
//
// Deprecated: use ReadResources.
func Weigh(ctx context.Context, pid int, withGPU bool) Resources {
	return ReadResources(ctx, pid, withGPU)
}

// TakePulse calls ReadActivity.
//
// Deprecated: use ReadActivity.
func TakePulse(pid int) Pulse { return ReadActivity(pid) }

// HasCompany calls OthersRunning.
//
// Deprecated: use OthersRunning.
func (p Presence) HasCompany() bool { return p.OthersRunning() }
