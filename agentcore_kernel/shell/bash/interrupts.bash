# Ending an interrupted cell where SIGINT alone would not: it is trapped, ignored or missed.
# __ack_tidying is 0, or 1 while the user's INT handler runs, or 2 once that has been spared.

# shellcheck disable=SC2016
__ack_arm_interrupts() {
    builtin trap '{ \__ack_on_stop || \builtin return 130; } 2>/dev/null' URG
    if [[ ${__ack_traps[SIGINT]-} ]]; then
        builtin trap '{ \__ack_before_interrupt && \builtin :; } 2>/dev/null
            \builtin eval -- "${__ack_traps[SIGINT]-}"
            { \__ack_after_interrupt || \builtin return 130; } 2>/dev/null' INT
    elif [[ ${__ack_traps[SIGINT]+set} ]]; then
        builtin trap '' INT
    fi
}

__ack_before_interrupt() {
    builtin local "__ack_before=$?"
    __ack_tidying=1 __ack_interrupted=$BASH_COMMAND
    builtin return "$__ack_before"
}

# The cell goes on only if it sent the signal itself.
__ack_after_interrupt() {
    [[ $__ack_interrupted == *kill\ * ]] || __ack_unwind
    builtin return "$((__ack_tidying = 0, $?))"
}

# The helper sends SIGURG at each step. The user's INT handler is spared the first.
__ack_on_stop() {
    if ((__ack_tidying == 1)); then __ack_tidying=2; else __ack_unwind; fi
}

# Fails if the trap can end the cell by returning from it. From deeper down, it aborts.
__ack_unwind() {
    [[ $__ack_phase == cell && ${FUNCNAME[*]-} != *__ack_end* ]] || builtin return 0
    ((${#BASH_SOURCE[@]} <= 3)) || __ack_abort 130
    ((${#BASH_SOURCE[@]} == 2))
}
