package target

import (
	"sync"

	"github.com/feedtune/feedtune/internal/host"
)

// The targets of one process take turns, so they share one presence and do not warn of each other.
var shared struct {
	sync.Mutex
	presence host.Presence
	users    int
}

func announce() (presence host.Presence, withdraw func()) {
	shared.Lock()
	defer shared.Unlock()
	if shared.users++; shared.users == 1 {
		shared.presence = host.Announce()
	}
	return shared.presence, sync.OnceFunc(func() {
		shared.Lock()
		defer shared.Unlock()
		if shared.users--; shared.users == 0 {
			shared.presence.Close()
		}
	})
}
