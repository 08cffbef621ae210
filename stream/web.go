package stream

import (
	"context"
	"fmt"
	"net/http"
	"slices"
)

func explainWeb(r *refusal) string {
	switch r.status {
	case http.StatusNotFound, http.StatusGone:
		return "the shard is missing; check its name, and the ends and leading zeros of the range"
	case http.StatusUnauthorized, http.StatusForbidden:
		return "the credentials are missing, wrong or expired; give a fresh signed address, or user:password@ before " +
			"the host"
	}
	return "check the address"
}

// listHTTP asks for a byte of the first and the last file, where a mistake most likely shows.
func (d *Dataset) listHTTP(ctx context.Context, source string) ([]*file, error) {
	addresses, err := expandBraces(source)
	if err != nil {
		return nil, err
	}
	files, web := make([]*file, len(addresses)), &store{authorize: noAuthorization, explain: explainWeb}
	for i, address := range addresses {
		name := Shown(address)
		if files[i] = (&file{
			name, formatOf(name), -1, &location{address: address, store: web},
		}); files[i].format.container == unknown {
			return nil, fmt.Errorf("%w. HTTP has no listings, so name the shards, as in shard-{000..063}.tar",
				unknownFormat(name))
		}
	}
	for _, f := range slices.Compact([]*file{files[0], files[len(files)-1]}) {
		h, _ := d.open(f) // that sends nothing yet
		_, err := h.read(ctx, make([]byte, 1), 0)
		if h.close(); err != nil {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
		f.size = h.about().size
	}
	return files, nil
}
