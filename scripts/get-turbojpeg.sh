#!/usr/bin/env bash
# Puts Debian's static libjpeg-turbo, its header and its notice into a folder: scripts/get-turbojpeg.sh DIR [amd64|arm64]
# It needs apt and no root.
set -euo pipefail
out=$(realpath -m "$1") architecture=${2:-$(dpkg --print-architecture)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$out"
cd "$work"
apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Debug::NoLocking=1
  -o "APT::Sandbox::User=$(id -un)" -o "APT::Architecture=$architecture" -o "APT::Architectures::=$architecture")
"${apt[@]}" update
"${apt[@]}" download "libturbojpeg0-dev:$architecture"
dpkg-deb --extract ./*.deb .
cp usr/lib/*/libturbojpeg.a usr/include/turbojpeg.h usr/share/doc/libturbojpeg0-dev/copyright "$out"
