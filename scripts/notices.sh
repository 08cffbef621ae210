#!/usr/bin/env bash
# Prints the licences of the code in the static binary: scripts/notices.sh BUILD_TAGS LIBJPEG_TURBO_NOTICE
set -euo pipefail
shopt -s nullglob nocaseglob
section() { printf '\n==== %s ====\n\n' "$1" && shift && cat "$@" </dev/null; }

cat <<'TEXT'
The feedtune binary contains the third-party code below, and SQLite, which is in the public domain.
It is based in part on the work of the Independent JPEG Group.
It is linked statically with the building machine's C library. For glibc that is under the GNU LGPL 2.1 or later,
with its source at https://www.gnu.org/software/libc/; scripts/build-static.sh links feedtune with another one.
TEXT
section libjpeg-turbo "$2"
root=$(go env GOROOT)
section Go "$root"/LICENS[E] "$root"/../LICENS[E]
for licence in /usr/share/common-licenses/LGPL-2.[1]; do section glibc "$licence"; done
go list -deps -tags "$1" -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/feedtune |
  sort -u | while read -r module folder; do
  files=("$folder"/{licen[cs]e,copying,notice,unlicense}*)
  [ "${#files[@]}" -gt 0 ] || { echo "$module has no licence file" >&2; exit 1; }
  section "$module" "${files[@]}"
done
