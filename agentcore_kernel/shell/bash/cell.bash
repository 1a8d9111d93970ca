# Around one cell: the user's options are in force inside it and ours between cells.

__ack_return() {
    builtin return "$1"
}

# Puts a script on descriptor 45. A here-string may need a file, which a full disk refuses.
__ack_hold() {
    { command exec 45<<<"$1"; } 2>/dev/null && builtin return
    # Second choice, since it changes $!. The writer is orphaned: see __ack_enter_journal.
    command exec 45< <(\builtin printf '%s\n' "$1" &)
    builtin wait $! 2>/dev/null || builtin :
}

__ack_begin() {
    if [[ $__ack_mode == t?? ]]; then command exec 49<&47; else command exec 49<&46; fi
    # After an expansion error an interactive bash goes on with the next command, so make them one.
    if [[ $__ack_mode == ??g || ($__ack_mode == ??u && $__ack_flags == *[eu]*) ]]; then
        __ack_code='{ '$__ack_code$'\n\n}'
    fi
    # Tracing starts inside the cell, or it would show the command that runs the cell.
    if [[ $__ack_flags == *x* || $__ack_mode == ?x? || ${__ack_traps[DEBUG]-} ]]; then
        __ack_code='{ \__ack_trace && \builtin :; } >/dev/null 2>&1; '$__ack_code
    fi
    __ack_hold "$__ack_code"
    builtin printf -v PS0 %s "$__ack_ps0" 2>/dev/null
    builtin printf -v PS1 %s "$__ack_ps1" 2>/dev/null
    __ack_arm_traps
    __ack_forced='' __ack_unwinding='' __ack_phase=cell
    [[ ! $__ack_posix ]] || builtin set -o posix
    builtin set "-E${__ack_flags//x/}"
    builtin return "$__ack_status"
}

__ack_trace() {
    __ack_arm_debug_trap
    [[ $__ack_flags != *x* ]] || builtin set -x
    builtin return "$__ack_status"
}

# Called with an argument when the cell ran to its end, and without after an abort.
__ack_end() {
    __ack_seen=$?
    # Interrupted just after its fork, a child lands at top level and would serve as a second gate.
    ((BASHPID == $$)) || builtin kill -KILL "$BASHPID"
    if [[ $__ack_phase == cell ]]; then
        __ack_reclaim_builtin
        # Until the gate, a late Ctrl-C could only cut this short or tear the next line.
        builtin trap '' INT
        __ack_keep_flags
        command exec 45<&-
        [[ $# == 1 || $__ack_seen != 0 ]] || __ack_seen=130
        # Some terminal modes would garble launches and marks.
        [[ $__ack_code != *stty* ]] || __ack_tool stty sane <&47
        __ack_status=${__ack_forced:-$__ack_seen} __ack_code='' __ack_data=''
        __ack_result=$__ack_status __ack_phase=between
        # Once listed, a finished job is not announced in the cell's output.
        builtin jobs
        __ack_quieten
    fi
}

__ack_reclaim_builtin() {
    __ack_works=''
    builtin printf -v __ack_works 1
    if [[ ! $__ack_works ]]; then
        # In POSIX mode `unset` wins over a function of that name.
        POSIXLY_CORRECT=1
        unset -f builtin enable
        unset POSIXLY_CORRECT
        enable builtin
        builtin shopt -s expand_aliases
    fi
    builtin enable : command eval exec local printf read return set shift source trap unset
    builtin unset -f command
}

# Keeps the options that would disturb us until the next cell.
__ack_keep_flags() {
    if [[ ! $__ack_forced ]]; then
        __ack_flags=${-//[^aCekuvx]/} __ack_posix=''
        [[ ! -o posix ]] || { __ack_posix=1 && builtin set +o posix; }
    fi
    builtin set +aCektuvx
}

__ack_quieten() {
    builtin set +o history +o emacs +o vi +H
    __ack_ps0=${PS0-} __ack_ps1=${PS1-}
    builtin printf -v PS0 ''
    builtin printf -v PS1 ''
    # After an abort this runs first, and so keeps the prompt out of the cell's output.
    builtin unset PROMPT_COMMAND
    builtin printf -v PROMPT_COMMAND %s '{ \__ack_end; \builtin trap - DEBUG; } >/dev/null 2>&1'
    [[ -t 47 ]] || __ack_reopen_terminal
    [[ -e /dev/fd/46 ]] || command exec 46</dev/null
    command exec 48<&46
}

# Ends the cell with status $1. Too many arguments make bash drop all that it is running and
# return to top level, whatever traps are set.
__ack_abort() {
    __ack_keep_flags
    __ack_forced=$1
    builtin shift 1 1
}

__ack_exit() {
    if ((BASHPID != $$)); then
        builtin exit "${2-$1}"
    elif [[ ${2-$1} == ?([-+])+([0-9]) ]]; then
        builtin local "__ack_number=${2-$1}"
        __ack_abort "$((${__ack_number%%[0-9]*}10#${__ack_number#[-+]} & 255))"
    else
        builtin printf 'bash: exit: %s: numeric argument required\n' "$2" >&47
        __ack_abort 2
    fi
}

# With job control off, bash doesn't announce the jobs that end meanwhile.
wait() {
    { ((BASHPID != $$)) || { builtin local - && builtin set +mx; }; } 2>/dev/null
    # Before bash 5.1, no signal ends a `builtin wait`.
    command wait "$@" && builtin :
}

exit() { { __ack_exit "$?" "$@"; } 2>/dev/null; }
logout() { { __ack_exit "$?" "$@"; } 2>/dev/null; }
