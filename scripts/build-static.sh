#!/usr/bin/env bash
# Builds a Linux binary that needs no libc, no Go and no checkout: scripts/build-static.sh [OUT]
# For another processor, set GOARCH and CC.
set -euo pipefail
out=$(realpath -m "${1:-dist/feedtune}")
cd "$(dirname "$0")/.."
# With these tags nothing calls the parts of glibc that load libraries, although the linker warns of them.
CGO_ENABLED=1 go build -tags osusergo,static \
  -ldflags '-s -w -linkmode external -extldflags -static' -o "$out" ./cmd/feedtune
echo "$out"
