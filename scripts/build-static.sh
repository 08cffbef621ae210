#!/usr/bin/env bash
# Builds a Linux binary that needs no libc, no Go and no checkout: scripts/build-static.sh [OUT]
# It writes THIRD_PARTY_NOTICES.txt beside it. For another processor, set GOARCH and CC.
set -euo pipefail
out=$(realpath -m "${1:-dist/feedtune}")
turbojpeg=${FEEDTUNE_TURBOJPEG:+$(realpath -m "$FEEDTUNE_TURBOJPEG")}
cd "$(dirname "$0")/.."

library=$($(go env CC) -print-file-name=libturbojpeg.a) notice=/usr/share/doc/libturbojpeg0-dev/copyright
if [ -z "$turbojpeg" ] && ! { [ -f "$library" ] && [ -f "$notice" ]; }; then
  turbojpeg=$(mktemp -d)
  trap 'rm -rf "$turbojpeg"' EXIT
  scripts/get-turbojpeg.sh "$turbojpeg" "$(go env GOARCH)" || true
fi
[ -z "$turbojpeg" ] || library=$turbojpeg/libturbojpeg.a notice=$turbojpeg/copyright
if [ ! -f "$library" ] || [ ! -f "$notice" ]; then
  echo "feedtune decodes with libjpeg-turbo, and cannot find its static library. Install libturbojpeg0-dev (Debian," \
    "Ubuntu), or set FEEDTUNE_TURBOJPEG to a folder with libturbojpeg.a, turbojpeg.h and its licence as 'copyright'." >&2
  exit 1
fi

# With the first two tags nothing calls the parts of glibc that load libraries, although the linker warns of them.
export CGO_ENABLED=1 CPATH=$turbojpeg${CPATH:+:$CPATH}
tags=osusergo,static,turbojpeg
go build -tags "$tags" -ldflags "-s -w -linkmode external -extldflags '-static \"-L$(dirname "$library")\"'" \
  -o "$out" ./cmd/feedtune
scripts/notices.sh "$tags" "$notice" >"$(dirname "$out")/THIRD_PARTY_NOTICES.txt"
echo "$out"
