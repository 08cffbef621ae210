#!/usr/bin/env bash
# Builds a Linux binary that needs no libc, no Go and no checkout: scripts/build-static.sh [OUT]
set -euo pipefail
out=$(realpath -m "${1:-dist/feedtune}")
cd "$(dirname "$0")/.."
# The tags leave out the three features that would load the build machine's libc at run time.
CGO_ENABLED=1 go build -tags osusergo,netgo,sqlite_omit_load_extension \
  -ldflags '-s -w -linkmode external -extldflags -static' -o "$out" ./cmd/feedtune
echo "$out"
