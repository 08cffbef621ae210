# Bash reads this before a script. If the script may set PYTHONPATH, a trap keeps feedtune's hook in that
# variable, also where the script activates an environment or names its Python by a path.
if [ -r "${_FEEDTUNE_BASH_ENV-}" ]; then . "$_FEEDTUNE_BASH_ENV"; fi

# Runs before the command $1.
_feedtune_keep() {
	case ${PYTHONPATH-}: in
	"$_feedtune_hook":*) export PYTHONPATH ;;
	*) export PYTHONPATH="$_feedtune_hook${PYTHONPATH:+:$PYTHONPATH}" ;;
	esac
	# An assignment in front of a command comes after this, so that one command gets the stand-ins.
	# The final slash tells this entry from one that is to stay.
	case ${PATH-} in
	*"$_feedtune_stand_ins/:"*) PATH=${PATH//"$_feedtune_stand_ins/:"/} ;;
	esac
	case $1 in
	*PYTHONPATH=*) PATH=$_feedtune_stand_ins/:${PATH-} ;;
	esac
}

_feedtune_watch() {
	if ((_feedtune_commands_left-- > 0)); then _feedtune_keep "$1"; else _feedtune_stop_watching; fi
}

# The trap makes a loop of builtins many times slower, so it ends after a number of commands. The stand-ins take
# over if PYTHONPATH may still be set: further down, or on an indented line, which may be in a loop or a function.
_feedtune_stop_watching() {
	trap - DEBUG
	[ -z "$_feedtune_traces" ] || set +T
	_feedtune_keep ''
	local line number=0 reached=0
	for line in "${BASH_LINENO[@]}"; do ((line == 0)) || reached=$line; done # that of the outermost call
	while IFS= read -r line; do
		case $((++number >= reached))$line in
		1*PYTHONPATH* | 0[[:blank:]]*PYTHONPATH*)
			PATH=$_feedtune_stand_ins:${PATH-}
			break
			;;
		esac
	done <<<"$_feedtune_script"
}

_feedtune_begin() {
	_feedtune_hook=${BASH_SOURCE[0]%/*}
	_feedtune_stand_ins=$_feedtune_hook/feedtune-stand-ins
	_feedtune_commands_left=2000
	_feedtune_traces=
	_feedtune_script=${BASH_EXECUTION_STRING-}
	_feedtune_keep ''
	if [ -n "$_feedtune_script" ]; then
		:
	elif [ -f "$0" ] && [ ! "$0" -ef "$BASH" ]; then
		IFS= read -r -d '' _feedtune_script <"$0" || :
	else
		_feedtune_script=' PYTHONPATH' # a script that cannot be read may set it anywhere
	fi
	case " $_feedtune_script" in
	*PYTHONPATH* | *[[:space:]\;\(\&]source[[:blank:]]* | *[[:space:]\;\(\&].[[:blank:]]*) ;;
	*) return 1 ;;
	esac
	# This takes the trap into functions, subshells and sourced files, but it would take the script's own traps too.
	case $_feedtune_script in
	*RETURN* | *DEBUG*) ;;
	*) [[ -o functrace ]] || _feedtune_traces=yes ;;
	esac
}

# The redirections keep `set -x` quiet, and the trap's last argument keeps $_ as it was.
{
	if _feedtune_begin; then
		[ -z "$_feedtune_traces" ] || set -T
		trap '{ _feedtune_watch "$BASH_COMMAND" "$_"; } 2>/dev/null' DEBUG
	fi
} 2>/dev/null
