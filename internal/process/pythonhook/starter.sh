#!/bin/sh
# Puts feedtune's hook back on PYTHONPATH, and becomes the next program of this name on PATH.
_feedtune_bin=${0%/*}
_feedtune_hook=${_feedtune_bin%/*}
case $PYTHONPATH: in
"$_feedtune_hook":*) ;;
*) export PYTHONPATH="$_feedtune_hook${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
# This folder leaves PATH for good: a version manager's own stand-in would come back to it.
_feedtune_rest=
set -f
IFS=:
for _feedtune_entry in $PATH; do
	[ "$_feedtune_entry" -ef "$_feedtune_bin" ] || _feedtune_rest=$_feedtune_rest:$_feedtune_entry
done
PATH=${_feedtune_rest#:}
exec "${0##*/}" "$@"
