# A cell's life: it is opened, each of its pieces begins and ends, and it is closed.

__ack_return() {
    builtin return "$1"
}

# Puts a script on descriptor 45. A here-string may need a file, which a full disk refuses.
__ack_hold() {
    { exec 45<<<"$1"; } 2>/dev/null && builtin return
    # Second choice, since it changes $!. The writer is orphaned: see __ack_enter_journal.
    exec 45< <(\builtin printf '%s\n' "$1" &)
    builtin wait $! 2>/dev/null || builtin :
}

__ack_open_cell() {
    __ack_phase=paused __ack_forced='' __ack_line=0 __ack_jobs=''
    __ack_hold "$__ack_code"
    __ack_code=''
    exec 48<&45
    if [[ $__ack_mode == t ]]; then exec 49<&47; else exec 49<&46; fi
    __ack_arm_traps INT CONT CHLD
    # In a bash that we started through PROMPT_COMMAND, this stays empty until it is made anew.
    builtin unset PIPESTATUS
}

# Leaves the script for the next piece on descriptor 45. Fails on a syntax error.
__ack_begin() {
    builtin local __ack_lines __ack_script IFS=$'\n'
    ((__ack_last)) || __ack_renew_output
    builtin mapfile -t -s "$((__ack_last - __ack_line))" __ack_lines <&48
    builtin declare -gA __ack_same
    __ack_line=$__ack_last __ack_quiet=1 __ack_same=()
    __ack_hold "${__ack_lines[*]}"
    exec 48<&45
    __ack_seal
    ((${#__ack_lines[@]})) && __ack_script=$(__ack_compose)
    builtin set -- "$?"
    __ack_last=()
    __ack_hold "$__ack_script"
    builtin return "$1"
}

# Runs inside the piece, so that tracing doesn't show what starts it. $1 is "exec" if that may run.
__ack_enter() {
    [[ ! $__ack_forced ]] || builtin return
    exec 45<&- 46<&- 49<&-
    __ack_watch=${1-}
    __ack_note_jobs
    __ack_arm_traps EXIT ERR URG
    [[ ! ${__ack_traps[DEBUG]-}$__ack_watch ]] || __ack_arm_traps DEBUG
    [[ ! ${__ack_traps[RETURN]-} ]] || __ack_arm_traps RETURN
    __ack_restore_settings
    builtin return 0
}

# The next piece reads from where this one did.
__ack_keep_input() {
    command exec 49<&0 || command exec 49</dev/null
}

# Takes the shell back from a running piece.
__ack_pause() {
    # Interrupted just after its fork, a child lands at top level and would serve as a second gate.
    ((BASHPID == $$)) || builtin kill -KILL "$BASHPID"
    if [[ ${__ack_phase-running} == running ]]; then
        __ack_reclaim_builtin
        __ack_keep_options
        __ack_note_environment
        __ack_note_jobs
        __ack_phase=paused
    fi
    __ack_suspend_settings
}

__ack_end() {
    __ack_pause
    [[ $__ack_phase == paused ]] || builtin return 0
    [[ ${__ack_last-} && ! ${__ack_forced-} ]] || __ack_last=(0 "${__ack_forced:-$__ack_ended}" '')
    ((__ack_last)) || __ack_close_cell
}

# At the start of the feeder's line, only a cell that has a next piece may still be open.
__ack_end_if_aborted() {
    if [[ ${__ack_phase-} != paused || $__ack_ended != 0 || ! ${__ack_last-} ]]; then
        __ack_forced[0]=${__ack_forced:-$((__ack_ended ? __ack_ended : 130))}
    fi
    __ack_end
}

__ack_close_cell() {
    # Until the gate, a late Ctrl-C could only cut this short or tear the next line.
    builtin trap '' INT
    __ack_result=${__ack_last[1]} __ack_phase=between
    __ack_publish_environment
    exec 45<&- 46</dev/null 48<&46
    __ack_restore_terminal
    # Once listed, a finished job is not announced.
    builtin jobs
    builtin return 0
}
