#!/usr/bin/env bash
# Builds the wheels and their checksums into dist/release. That for the other processor needs its
# compiler: on Debian, gcc-aarch64-linux-gnu or gcc-x86-64-linux-gnu with its libc6-dev.
set -euo pipefail
cd "$(dirname "$0")/.."
out=dist/release
rm -f "$out"/feedtune-*.whl
for pair in amd64:x86_64 arm64:aarch64; do
  architecture=${pair%:*} compiler=${pair#*:}-linux-gnu-gcc
  [ "$architecture" != "$(go env GOHOSTARCH)" ] || compiler=$(go env CC)
  if ! command -v "$compiler" >/dev/null; then
    echo "no wheel for $architecture, since $compiler is not installed" >&2
    continue
  fi
  # Each wheel gets Debian's libjpeg-turbo, whatever this machine has installed.
  export FEEDTUNE_TURBOJPEG=$PWD/dist/turbojpeg-$architecture
  scripts/get-turbojpeg.sh "$FEEDTUNE_TURBOJPEG" "$architecture"
  GOARCH=$architecture CC=$compiler GOFLAGS=-trimpath python3 -m pip wheel --no-deps --wheel-dir "$out" .
done
cd "$out"
sha256sum feedtune-*.whl | tee SHA256SUMS
