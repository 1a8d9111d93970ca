# Ending a cell where bash would end the shell: at `exit`, and at a failure under `set -e`.
# shellcheck disable=SC2016

# Ends the cell with status $1. Too many arguments make bash drop all that it is running and
# return to top level, whatever traps are set.
__ack_abort() {
    __ack_pause
    __ack_forced=$1
    # Before bash 5.1, a DEBUG trap hides from __ack_revive_if_damaged that we left another trap.
    [[ $BASH_VERSION != @(4|5.0)* || ! ${__ack_traps[DEBUG]-}${__ack_watch-} ]] || __ack_tidying=2
    builtin shift 1 1
}

# Under `set -e`, the trap returns from the running function or file. Its caller then fails in
# turn, up to the piece itself. The user's handler $1 runs only the first time.
__ack_arm_error() {
    builtin local '__ack_unwind={ \builtin return "$__ack_error"; } 2>/dev/null'
    builtin local "__ack_ours=[[ ! -o errexit || \$BASHPID != $$ ]] ||
        { \\builtin trap ${__ack_unwind@Q} ERR; $__ack_unwind; }"
    # Nothing comes before the handler but a redirection, so it sees what it would in bash.
    builtin trap -- "{ $1"'
        { '"$__ack_ours"'; ((--__ack_quiet[0], 1)); } 2>/dev/null 2>&"$((++__ack_quiet[0], 2))"
        } 2>&"$((__ack_error[0] = $?, 2))"' ERR
}

__ack_exit() {
    [[ $1 == ?([-+])+([0-9]) ]] || {
        builtin printf 'bash: exit: %s: numeric argument required\n' "$1" >&47
        __ack_abort 2
    }
    __ack_abort "$((${1%%[0-9]*}10#${1#[-+]} & 255))"
}
