# The only functions of ours that a cell sees. Five stand in for commands, and leave the work to the library.
# shellcheck disable=SC2064,SC2294

# Defines the library, which is our other functions. It is kept in the environment of the feeder, $1.
__ack_load() {
    __ack_works=()
    builtin printf -v '__ack_works[0]' 1
    if [[ ! ${__ack_works-} ]]; then
        # In POSIX mode `unset` wins over a function of that name.
        POSIXLY_CORRECT=1
        unset -f builtin enable
        unset POSIXLY_CORRECT
        enable builtin
        builtin shopt -s expand_aliases
    fi
    builtin enable declare eval local mapfile return set shopt test unset
    builtin unset __ack_works
    builtin declare -F __ack_unload >/dev/null && builtin return 0
    builtin local __ack_lines
    builtin mapfile __ack_lines <"${1:-${__ack_feeder-/}}/environ" && [[ ${__ack_lines-} == __ack_library=* ]] &&
        builtin eval "${__ack_lines[@]:1}"
} 2>/dev/null

__ack_return() {
    builtin return "$1"
}

exit() {
    {
        builtin local "__ack_before=$?" FUNCNEST=0
        [[ ${1-} != -- ]] || builtin shift
        [[ ${__ack_identity-} != "${BASHPID-}":* ]] || { __ack_load && __ack_exit "${1-$__ack_before}"; } || builtin :
        __ack_return "$__ack_before" && builtin :
    } 2>/dev/null
    builtin exit "$@"
}

logout() {
    exit "$@"
}

trap() {
    { builtin local - FUNCNEST=0 || builtin : && builtin set +akuvx; } 2>/dev/null
    if __ack_load; then __ack_trap "$@" && builtin :; else builtin trap "$@" && builtin :; fi
}

# With job control off, bash doesn't announce the jobs that end meanwhile.
wait() {
    {
        builtin local - FUNCNEST=0 __ack_words || builtin : && builtin set +x
        [[ ${__ack_identity-} != "${BASHPID-}":* ]] || builtin set +m
        (($#)) || builtin unset __ack_pids
        [[ $* != *%* ]] || ! __ack_load || { __ack_name_jobs "$@" && builtin set -- "${__ack_words[@]}"; }
    } 2>/dev/null
    # Before bash 5.1, no signal ends a `builtin wait`.
    command wait "$@" && builtin :
}

display() {
    { builtin local - FUNCNEST=0 || builtin : && builtin set +ekux; } 2>/dev/null
    (__ack_load; __ack_display "$@") && builtin :
}
