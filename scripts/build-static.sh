#!/usr/bin/env bash
# Builds a Linux binary that needs no libc, no Go and no checkout: scripts/build-static.sh [OUT]
# For another processor, set GOARCH and CC.
set -euo pipefail
out=$(realpath -m "${1:-dist/feedtune}")
cd "$(dirname "$0")/.."
# With these tags nothing calls the parts of glibc that load libraries, although the linker warns of them.
tags=osusergo,static
if [ -f "$($(go env CC) -print-file-name=libturbojpeg.a)" ]; then
  tags+=,turbojpeg
else
  echo "libturbojpeg.a is not installed (Debian: libturbojpeg0-dev), so the built-in loader gets the slower JPEG decoder" >&2
fi
CGO_ENABLED=1 go build -tags "$tags" \
  -ldflags '-s -w -linkmode external -extldflags -static' -o "$out" ./cmd/feedtune
echo "$out"
