#!/usr/bin/env bash
# Runs the linters and the tests. docs/how-it-works/code.md describes the three tiers.
set -euo pipefail
cd "$(dirname "$0")/.."

tier="${1:-}"
if [[ $# -gt 1 || ! $tier =~ ^(--quick|--all|)$ ]]; then
  echo "usage: scripts/test.sh [--quick | --all]" >&2
  exit 2
fi

logs=$(mktemp -d)
log="$logs/all"
trap 'rm -rf "$logs"' EXIT
status=0
go_test() {
  local output
  output=$(mktemp "$logs/running.XXXX")
  go test -count=1 -timeout 3h -v "$@" >"$output" 2>&1 || status=$?
  cat "$output" >>"$log" # in one piece, since two of these may run at once
}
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
# These time real loaders, so they run one at a time and have the first claim on the cores.
timing=(./objectives/python ./cmd/feedtune)
flags=() timing_flags=() concurrent=()
if [ "$tier" = --all ]; then
  install_ffcv_headers
  install_tools oldest newest stacks lerobot python39 python314
  install_compared_libraries
  # Only these run under the race detector, which would slow the simulations tenfold.
  concurrent=(./probe ./stream ./objectives/builtin ./objectives/python/internal/... ./internal/process/child
    ./internal/{host,session,output/view} ./internal/task/{fetcher,live,serve,sweep})
  flags=(-tags slow) timing_flags=(-race)
fi

lint() {
  "$tools/conda/bin/golangci-lint" run &&
    "$tools/venv/bin/ruff" check && "$tools/venv/bin/ruff" format --check &&
    "$tools/venv/bin/mypy" --cache-dir "$tools/mypy"
}

all_but_timing() {
  renice -n 15 -p "$BASHPID" >/dev/null
  lint || status=$?
  # shellcheck disable=SC2046
  go_test "${flags[@]}" $(go list ./... | grep -vxF "$(go list "${timing[@]}" "${concurrent[@]}")")
  if [ "$tier" = --all ]; then # each of these compiles the dependencies again
    go_test -race "${flags[@]}" "${concurrent[@]}"
    with_turbojpeg go_test -tags turbojpeg ./stream
    GOOS=darwin GOARCH=arm64 CGO_ENABLED=0 go build ./... || status=$?
  fi
  stage "the linters and the other tests have ended"
  return "$status"
}

echo "== the output so far is in $logs"
stage "golangci-lint, ruff, mypy and the tests"
all_but_timing &
beside=$!
for package in "${timing[@]}"; do go_test "${flags[@]}" "${timing_flags[@]}" -skip ^TestSlow "$package"; done
wait "$beside" || status=$?

if [ "$tier" = --all ]; then
  stage "whole jobs, most of which sleep"
  go_test -tags slow -parallel 4 -run ^TestSlow -skip '^TestSlow(Stacks|Trainers)' ./cmd/feedtune
  stage "the trainers, whose studies need steady rates"
  go_test -tags slow -parallel 4 -run ^TestSlowTrainers ./cmd/feedtune
  stage "the jobs of the scoreboard, which compute"
  go_test -tags slow -parallel 3 -run ^TestSlowStacks ./cmd/feedtune
  stage "the fuzz targets"
  while IFS=: read -r file target; do
    go_test -run '^$' -fuzz "^$target\$" -fuzztime 5s "./$(dirname "$file")"
  done < <(git grep -oE '^func Fuzz\w+' -- '*_test.go' | sed 's/func //')
fi
stage "done"
show_results
grep -E -- '--- SKIP' "$log" || true
echo "$(count PASS) passed, $(count FAIL) failed, $(count SKIP) skipped"
[ "$status" -eq 0 ] && [ "$(count SKIP)" -eq 0 ]
