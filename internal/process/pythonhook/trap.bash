# Bash reads this before a script. It keeps feedtune's hook on PYTHONPATH, also where
# the script activates an environment or names its Python by a path.
if [ -r "${_FEEDTUNE_BASH_ENV-}" ]; then . "$_FEEDTUNE_BASH_ENV"; fi
_feedtune_hook=${BASH_SOURCE[0]%/*}
_feedtune_keep() {
	case ${PYTHONPATH-}: in
	"$_feedtune_hook":*) export PYTHONPATH ;;
	*) export PYTHONPATH="$_feedtune_hook${PYTHONPATH:+:$PYTHONPATH}" ;;
	esac
	# An assignment in front of a command comes after this, so a stand-in must undo it.
	case $1 in
	*PYTHONPATH=*) [ "${PATH%%:*}" = "$_feedtune_hook/bin" ] || PATH=$_feedtune_hook/bin:$PATH ;;
	esac
}
# The last argument keeps $_ as it was, and the redirection keeps `set -x` quiet.
trap '{ _feedtune_keep "$BASH_COMMAND" "$_"; } 2>/dev/null' DEBUG
