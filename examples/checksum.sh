#!/bin/sh
# Checksums 8 MiB blocks in parallel, and reports each one in feedtune's line protocol.
#
#     feedtune tune --buffer-size 512,4KiB,1MiB -- examples/checksum.sh {workers} {buffer_size}
workers=$1
buffer=$2
seq 1000000 | xargs -P "$workers" -I _ sh -c \
  'dd if=/dev/zero bs="$0" count=$((8388608 / $0)) 2>/dev/null | cksum >/dev/null; echo "feedtune samples=1"' "$buffer"
