# Bash announces a job's end, as "[1]+ Done", in the midst of whatever runs then, and forgets its number.
# Marks help the client to tell such a line from a command's output. A CHLD trap would be prompter, but
# while one is set, bash loses the status of command substitutions.
#
# __ack_jobs is the newest job and the number of jobs. They can't both be as before once one has been
# announced. __ack_pids has the last process of each job by its number, for `wait`, or 0 if this cell has
# used the number twice. __ack_numbers are those that it has used, and __ack_listed has each $! that was seen to.

__ack_note_jobs() {
    builtin local '__ack_count=\j'
    __ack_count=${__ack_count@P}
    [[ ! ${__ack_jobs-} || $__ack_jobs == "${!:-}:$__ack_count" ]] || __ack_mark 'jobs;changed'
    ((__ack_count == 0)) || __ack_mark 'jobs;present'
    __ack_jobs=${!:-}:$__ack_count
}

# For a subshell. Prints arithmetic that brings __ack_pids and __ack_listed up to date.
__ack_list_jobs() {
    builtin local __ack_entry __ack_entries __ack_number=0
    __ack_found=()
    builtin trap - DEBUG RETURN ERR
    __ack_mark 'jobs;present'
    builtin mapfile -t __ack_entries <<<"$(\builtin jobs -l)"
    for __ack_entry in "${__ack_entries[@]}"; do
        [[ $__ack_entry =~ ^(\[([0-9]+)\].)?\ *([1-9][0-9]*)\ .{20} ]] || builtin continue
        __ack_number=${BASH_REMATCH[2]:-$__ack_number}
        __ack_found[__ack_number]=${BASH_REMATCH[3]}
    done
    for __ack_number in "${!__ack_found[@]}"; do
        __ack_entry=${__ack_found[__ack_number]}
        [[ ! ${__ack_numbers[__ack_number]-} || ${__ack_pids[__ack_number]-$__ack_entry} == "$__ack_entry" ]] ||
            __ack_entry=0
        builtin printf '+(__ack_pids[%d]=%d)+(__ack_numbers[%d]=1)' "$__ack_number" "$__ack_entry" "$__ack_number"
    done
    # The newest job, if it is forgotten already, had one of the other numbers.
    for __ack_number in "${!__ack_pids[@]}"; do
        [[ ${__ack_found[__ack_number]-} || ${__ack_entries[*]} == *" $! "* ]] ||
            builtin printf '+(__ack_pids[%d]=0)' "$__ack_number"
    done
    builtin printf '+(__ack_listed[%d]=0)' "${!:-0}"
}

# Sets __ack_words to the arguments of `wait`, with a process in place of each job that bash has forgotten.
__ack_name_jobs() {
    builtin local __ack_word __ack_pid __ack_group
    __ack_words=()
    for __ack_word; do
        if [[ $__ack_word == %[1-9]*([0-9]) ]]; then
            __ack_pid=${__ack_pids[${__ack_word:1}]-0}
            builtin unset "__ack_pids[${__ack_word:1}]"
            builtin jobs -x builtin printf -v __ack_group :%s "$__ack_word"
            # A job that has not been listed may have had that number since.
            [[ $__ack_group != :%* || $__ack_pid == 0 || ! ${__ack_listed[${!:-0}]-} ]] || __ack_word=$__ack_pid
        fi
        __ack_words+=("$__ack_word")
    done
    __ack_hide_library
}

# $1 is the user's handler, which our own children don't call.
__ack_arm_children() {
    # shellcheck disable=SC2016
    builtin local '__ack_guard=case ${__ack_phase-}:${FUNCNAME-} in between:* | paused:* | *:__ack_*) ;; *)'
    if [[ $1 ]]; then builtin trap -- "$__ack_guard $1"$'\nesac' CHLD; else builtin trap - CHLD; fi
}
