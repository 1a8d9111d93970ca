# A cell's life: it is opened, each of its pieces begins and ends, and it is closed.

# Puts a script on descriptor 45. A here-string may need a file, which a full disk refuses.
__ack_hold() {
    { exec 45<<<"$1"; } 2>/dev/null && builtin return
    # Second choice, since it changes $!. The writer is orphaned: see __ack_enter_journal.
    exec 45< <(\builtin printf '%s\n' "$1" &)
    builtin wait "$!" 2>/dev/null || builtin :
}

# Tells the feeder how far the shell has come.
__ack_report() {
    builtin printf '.%s\n' "$1" >|"$__ack_feeder/fd/3"
}

__ack_open_cell() {
    __ack_phase=paused __ack_kind=x __ack_forced='' __ack_line=0 __ack_jobs='' __ack_numbers=()
    exec 48<&47
    if [[ $__ack_mode == e ]]; then exec 49<&46; else exec 49<&47; fi
    __ack_arm_traps INT CONT CHLD
}

# Loading the library takes longer than a small cell, so it stays unless the cell may list functions.
__ack_note_looking() {
    __ack_may_look=1
    case "$__ack_text;" in
    *set[\;\|\>\)$'\n']* | *set\ [!+a-zA-Z-]* | *declare* | *typeset* | *compgen*) ;;
    *) __ack_may_look='' ;;
    esac
}

__ack_hide_library() {
    [[ ! ${__ack_may_look-} ]] || __ack_unload
}

# Leaves the script for the next piece on descriptor 45. Fails on a syntax error.
__ack_begin() {
    # Bytes are much quicker to search than characters.
    { builtin local LC_ALL=C; } 2>/dev/null
    builtin local __ack_lines __ack_ends __ack_script __ack_text
    __ack_kind=x __ack_quiet=1
    ((__ack_last)) || __ack_renew_output
    if ! __ack_split; then
        __ack_kind=$__ack_mode __ack_last=()
        builtin return 2
    fi
    __ack_note_looking
    __ack_compose
    __ack_last=()
    __ack_hold "$__ack_script"
    exec 57</dev/null 58<&- 59<&-
}

# Runs inside the piece, so that tracing doesn't show what starts it. Only this proves that it started.
__ack_enter() {
    [[ ! $__ack_forced ]] || builtin return
    exec 43<&- 44<&- 45<&- 46<&- 49<&- 57<&-
    __ack_kind=$__ack_mode __ack_listed=(0) __ack_listed[${!:-0}]=0
    builtin declare -gA __ack_same
    __ack_same=()
    __ack_seal
    __ack_report "$__ack_ticket"
    __ack_note_jobs
    __ack_arm_error "${__ack_traps[ERR]-}"
    [[ ! ${__ack_traps[DEBUG]-}$__ack_watch ]] || __ack_arm_traps DEBUG
    [[ ! ${__ack_traps[RETURN]-} ]] || __ack_arm_traps RETURN
    __ack_restore_settings
    __ack_hide_library
    [[ ! ${__ack_nesting-} ]] || builtin printf -v FUNCNEST %s "$__ack_nesting"
    __ack_nesting[0]=''
    builtin return 0
}

# Takes the shell back from a running piece.
__ack_pause() {
    # Interrupted just after its fork, a child lands at top level and would serve as a second gate.
    [[ ${BASHPID-} != +([0-9]) || $BASHPID == "$$" ]] || builtin kill -KILL "$BASHPID"
    if [[ ${__ack_phase-running} == running ]]; then
        __ack_reclaim_builtins
        __ack_keep_options
        __ack_note_forks
        __ack_note_environment
        __ack_note_jobs
        [[ ${__ack_listed[${!:-0}]+set} ]] || ((0$(__ack_list_jobs)))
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
    __ack_result=${__ack_last[1]} __ack_phase=between __ack_code=''
    __ack_publish_environment
    exec 45<&- 46</dev/null 44<&46 48<&46 || __ack_report stalled
    [[ ! -p /dev/fd/1 ]] || __ack_await_logger
    __ack_restore_terminal
    # Once listed, a finished job is not announced.
    builtin jobs >&46
    builtin return 0
}
