# Bash announces a job's end, as "[1]+ Done", in the midst of whatever runs then. Marks help the
# client to tell such a line from a command's output. A CHLD trap would be prompter, but while one
# is set, bash loses the status of command substitutions.

# The newest job and the number of jobs can't both be as before once one has been announced.
__ack_note_jobs() {
    builtin local '__ack_count=\j'
    __ack_count=${__ack_count@P}
    [[ ! ${__ack_jobs-} || $__ack_jobs == "${!:-}:$__ack_count" ]] || __ack_mark 'jobs;changed'
    ((__ack_count == 0)) || __ack_mark 'jobs;present'
    __ack_jobs=${!:-}:$__ack_count
}

# $1 is the user's handler, which our own children don't call.
__ack_arm_children() {
    # shellcheck disable=SC2016
    builtin local '__ack_guard=case ${__ack_phase-}:${FUNCNAME-} in between:* | paused:* | *:__ack_*) ;; *)'
    if [[ $1 ]]; then builtin trap -- "$__ack_guard $1"$'\nesac' CHLD; else builtin trap - CHLD; fi
}

# With job control off, bash doesn't announce the jobs that end meanwhile.
wait() {
    { builtin local - && builtin set +x && { ! __ack_is_shell || builtin set +m; }; } 2>/dev/null
    # Before bash 5.1, no signal ends a `builtin wait`.
    command wait "$@" && builtin :
}
