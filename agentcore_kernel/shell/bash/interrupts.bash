# Ending an interrupted cell where SIGINT alone would not: it is trapped, ignored or missed.
# __ack_tidying is 0, or 1 while the user's INT handler runs, or 2 once that has been spared.
# Left above 0, it has bash started again.
# shellcheck disable=SC2016

__ack_arm_interrupt() {
    if [[ ${__ack_traps[INT]-} ]]; then
        builtin trap '{ __ack_before[0]=$? __ack_tidying[0]=1 __ack_interrupted[0]=$BASH_COMMAND
            \__ack_return "$__ack_before" && \builtin :; } 2>/dev/null
            \builtin eval -- "${__ack_traps[INT]-}"
            { \__ack_load && \__ack_after_interrupt || \builtin return 130; } 2>/dev/null' INT
    elif [[ ${__ack_traps[INT]+set} ]]; then
        builtin trap '' INT
    elif [[ $__ack_phase == running && $BASH_VERSION == @(4|5.0)* ]]; then
        # Reset inside a cell, SIGINT would kill a bash older than 5.1.
        builtin trap '{ __ack_tidying[0]=2; \__ack_load && \__ack_abort 130; } 2>/dev/null' INT
    else
        builtin trap - INT
    fi
}

# The cell goes on only if it sent the signal itself.
__ack_after_interrupt() {
    [[ ${__ack_interrupted[0]} == ?(builtin |command |/*([^ ])/)kill\ * ]] || __ack_unwind
    builtin return "$((__ack_tidying[0] = 0, $?))"
}

# The helper sends SIGURG at each step. The user's INT handler is spared the first.
__ack_on_stop() {
    if ((__ack_tidying == 1)); then __ack_tidying[0]=2; else __ack_unwind; fi
}

# Fails if the trap can end the cell by returning from the piece. From deeper down, it aborts.
__ack_unwind() {
    [[ $__ack_phase == @(running|paused) ]] || builtin return 0
    __ack_forced[0]=130
    [[ ${FUNCNAME[-1]} == source ]] || builtin return 0
    ((${#FUNCNAME[@]} == 3)) || __ack_abort 130
    builtin return 1
}
