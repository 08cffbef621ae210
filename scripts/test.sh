#!/usr/bin/env bash
# Runs the linters and the tests, after installing what they need. --all adds the slow tests.
set -euo pipefail
cd "$(dirname "$0")/.."

tags=()
case "${1:-}" in
  "") ;;
  --all) tags=(-tags slow) ;;
  *) echo "usage: scripts/test.sh [--all]" >&2; exit 2 ;;
esac

# shellcheck source=scripts/tools.sh
source scripts/tools.sh

[ "${#tags[@]}" -eq 0 ] || from_debian /usr/include/turbojpeg.h libturbojpeg0-dev
[ "${#tags[@]}" -eq 0 ] || from_debian /usr/include/opencv4/opencv2/opencv.hpp libopencv-dev pkg-config # to build FFCV

echo "== gofmt, golangci-lint, ruff, mypy"
unformatted=$(gofmt -l .)
if [ -n "$unformatted" ]; then
  printf 'gofmt would change:\n%s\n' "$unformatted" >&2
  exit 1
fi
"$tools/bin/golangci-lint" run
"$tools/venv/bin/ruff" check
"$tools/venv/bin/ruff" format --check
"$tools/venv/bin/mypy" --cache-dir "$tools/mypy"

echo "== macOS compiles"
GOOS=darwin GOARCH=arm64 CGO_ENABLED=0 go build ./...

echo "== tests"
log=$(mktemp)
trap 'rm -f "$log"' EXIT
status=0
# One package at a time, since the real loaders need the cores to themselves.
go test -race -count=1 -p 1 -timeout 60m -v "${tags[@]}" ./... >"$log" 2>&1 || status=$?
with_turbojpeg go test -count=1 -v -tags turbojpeg -run JPEG ./stream >>"$log" 2>&1 || status=$?
if [ "${#tags[@]}" -gt 0 ]; then # thousands of replays, which the race detector would slow tenfold
  go test -count=1 -v "${tags[@]}" -run Honesty ./internal/task/bench >>"$log" 2>&1 || status=$?
  while IFS=: read -r file target; do
    go test -run '^$' -fuzz "^$target\$" -fuzztime 5s "./$(dirname "$file")" >>"$log" 2>&1 || status=$?
  done < <(git grep -oE '^func Fuzz\w+' -- '*_test.go' | sed 's/func //')
fi
if [ "$status" -ne 0 ]; then
  grep -vE '^ *(=== |--- PASS)' "$log"
else
  grep -E '^ok|--- SKIP' "$log"
fi
count() { grep -cE "^ *--- $1" "$log" || true; }
echo "$(count PASS) passed, $(count FAIL) failed, $(count SKIP) skipped"
[ "$status" -eq 0 ] && [ "$(count SKIP)" -eq 0 ]
