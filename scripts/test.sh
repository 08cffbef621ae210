#!/usr/bin/env bash
# Runs the linters and the tests. docs/code.md describes the three tiers.
set -euo pipefail
cd "$(dirname "$0")/.."

tier="${1:-}"
if [[ $# -gt 1 || ! $tier =~ ^(--quick|--all|)$ ]]; then
  echo "usage: scripts/test.sh [--quick | --all]" >&2
  exit 2
fi

log=$(mktemp)
trap 'rm -f "$log"' EXIT
status=0
go_test() { go test -count=1 -timeout 60m -v "$@" >>"$log" 2>&1 || status=$?; }
count() { grep -cE "^ *--- $1" "$log" || true; }
stage() { echo "== $1 (at $SECONDS s)"; }

check_format() {
  local unformatted
  unformatted=$(gofmt -l .)
  [ -z "$unformatted" ] || { printf 'gofmt would change:\n%s\n' "$unformatted" >&2; return 1; }
}

show_results() {
  if [ "$status" -ne 0 ]; then grep -vE '^ *(=== |--- (PASS|SKIP)|PASS$|\? )|: (it needs|\[rapid\] OK)' "$log"; else grep -E '^ok' "$log"; fi
}

check_format
if [ "$tier" = --quick ]; then
  go_test -short ./...
  show_results
  echo "$(count PASS) passed, $(count FAIL) failed; $(count SKIP) that need more than Go were left out"
  exit "$status"
fi

# shellcheck source=scripts/tools.sh
source scripts/tools.sh
tags=()
# Only these have files for macOS, or call on those that do without a large dependency.
for_macos=(./probe/... ./storage ./internal/process/... ./objectives/python/...)
if [ "$tier" = --all ]; then
  install_ffcv_headers
  tags=(-tags slow) for_macos=(./...)
fi

stage "golangci-lint, ruff, mypy, and a build for macOS"
"$tools/venv/bin/mypy" --cache-dir "$tools/mypy" &
mypy=$!
"$tools/conda/bin/golangci-lint" run
"$tools/venv/bin/ruff" check
"$tools/venv/bin/ruff" format --check
GOOS=darwin GOARCH=arm64 CGO_ENABLED=0 go build "${for_macos[@]}"
wait "$mypy"

# These time real loaders, and need the cores to themselves.
timing='/(cmd/feedtune|objectives/python|stream)$'
stage "tests that can run side by side"
# shellcheck disable=SC2046
go_test -race "${tags[@]}" $(go list ./... | grep -vE "$timing")
with_turbojpeg go_test -tags turbojpeg -run JPEG ./stream
stage "tests that time real loaders"
# shellcheck disable=SC2046
go_test -race -p 1 "${tags[@]}" $(go list ./... | grep -E "$timing")

if [ "$tier" = --all ]; then
  stage "thousands of replays, and the fuzz targets"
  go_test "${tags[@]}" -run Honesty ./internal/task/bench # the race detector would slow them tenfold
  while IFS=: read -r file target; do
    go_test -run '^$' -fuzz "^$target\$" -fuzztime 5s "./$(dirname "$file")"
  done < <(git grep -oE '^func Fuzz\w+' -- '*_test.go' | sed 's/func //')
fi
stage "done"
show_results
grep -E -- '--- SKIP' "$log" || true
echo "$(count PASS) passed, $(count FAIL) failed, $(count SKIP) skipped"
[ "$status" -eq 0 ] && [ "$(count SKIP)" -eq 0 ]
