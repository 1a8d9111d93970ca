# Starting a process. `data` holds the script for it, which command.py writes.

# Sets `environment` from the cells' shell with identity $1. See login.bash.
# It is on descriptor 58 while a piece runs, and else on 43. On its way between them, it may be missed.
__ack_fetch_environment() {
    local note number
    for number in 58 43 58 43 58 43; do
        exec {note}<"/proc/${1%:*}/fd/$number" || continue
        environment=''
        [[ -c /proc/self/fd/$note ]] || IFS='' read -rN 99999999 environment <&"$note"
        [[ ! -p /proc/self/fd/$note ]] || __ack_refill "$note" 3>"/proc/self/fd/$note"
        __ack_close "$note"
        [[ $environment != __ack_folder=* ]] || return 0
    done
    return 1
}

# Reading has emptied the pipe on descriptors $1 and 3, and the next process needs it too.
__ack_refill() {
    if ((${#environment} <= 65536)); then
        printf %s "$environment" >&3
    else
        # More than a pipe holds needs a writer that waits for the next reader, or for the pipe's end.
        (trap '' HUP && __ack_close_pipes && __ack_close "$1" 0 5 && set -m && { printf %s "$environment" & }) >&3
    fi
}

# Starts process $1 in the environment of the cells' shell with identity $2, or of our own login.
__ack_start() {
    local environment=$login shell=${2%:*} input stdout stderr
    if ! (($1 > 0)) || { [[ $2 ]] && ! __ack_alive "$2"; }; then
        __ack_tell report "$1" refused gone
        return
    elif [[ $2 ]] && ! __ack_fetch_environment "$2"; then
        __ack_tell report "$1" refused environment
        return
    fi
    exec {stdout}< <(:) {stderr}< <(:)
    stdouts[$1]=$stdout stderrs[$1]=$stderr
    exec {input}> >(__ack_run "$1")
    inputs[$1]=$input
}

# It keeps stderr open until it has told the exit code, so two ends with no code mean that it was killed.
__ack_run() {
    exec >"/proc/self/fd/$stdout" 4>"/proc/self/fd/$stderr"
    __ack_close_pipes
    __ack_tell open "$1" "$stdout" "$stderr"
    exec 3< <(__ack_compose "$1")
    # Without setsid it gets a process group only, and could still open our terminal as /dev/tty.
    [[ $setsid ]] || set -m
    {
        # Commands in the background start with these ignored. A trap, unlike that, ends at `exec`.
        trap : INT QUIT
        [[ $setsid ]] || trap '' TTIN
        exec -c ${setsid:+"$setsid"} "$BASH" -c 'source /dev/fd/3' bash
    } <&0 2>&4 4>&- &
    set +m
    exec <&- >&- 3<&-
    wait $!
    __ack_tell report "$1" exited $?
}

# Prints a script for a new bash, in which no variable of the user's can meet one of ours.
__ack_compose() {
    declare -f __ack_tell __ack_refuse __ack_inherit __ack_take_bearings __ack_begin __ack_follow_shell __ack_become
    printf '__ack_%s=%q ' number "$1" bash "$BASH" environment "$environment" shell "$shell" path "$PATH" home "$HOME"
    printf '\n%s\n' "$data"
}

# The rest run in that bash.

__ack_refuse() {
    __ack_tell report "$__ack_number" refused "$1"
    exit
}

# Takes on the shell's exported variables and umask, and sets __ack_folder.
__ack_inherit() {
    # An attribute such as integer or read-only would be in the way of the client's own values.
    # shellcheck disable=SC2317,SC2329
    declare() { [[ $1 == *[aAn]* ]] || export -- "${2?}"; }
    eval "$__ack_environment"
    unset -f declare
}

# For a chore: sets __ack_folder, HOME and the umask, which are the first line of the shell's note.
__ack_take_bearings() {
    local line=${__ack_environment%%$'\n'*}
    PATH=$__ack_path __ack_umask=${line##* }
    eval "$line"
}

# Enters the shell's own directory, which has lost its name. A running cell may have left it, though.
__ack_follow_shell() {
    local cell=/proc/$__ack_shell/fd/48
    [[ $__ack_shell ]] && cd "/proc/$__ack_shell/cwd" || return
    [[ ! -e $cell || $cell -ef /dev/null ]] || ! (cd -Pe .) || return
    PWD=${__ack_folder%/.} __ack_in_place=1
}

# Runs the code $1. Further arguments are variables with names that only `env` can set.
__ack_become() {
    local __ack_env=() __ack_words='--' __ack_count
    if (($# > 1)); then
        __ack_env=("$(PATH=$__ack_path type -P env)")
        if "${__ack_env[0]}" -S "${__ack_env[0]}" &>/dev/null; then
            # So the values stay out of `ps`.
            for ((__ack_count = 2; __ack_count <= $#; __ack_count++)); do
                export "__ack_$__ack_count=${!__ack_count}"
                __ack_env+=(-u "__ack_$__ack_count") __ack_words+=" \${__ack_$__ack_count}"
            done
            __ack_env+=(-S "$__ack_words")
        else
            __ack_env+=(-- "${@:2}")
        fi
    elif [[ ${__ack_in_place-} ]]; then
        # A new bash would complain of the directory.
        eval -- "set --; $1"
        exit
    fi
    # Linux allows 128 KB in one argument, and a character may take four bytes.
    ((${#1} > 30000)) || exec "${__ack_env[@]}" "$__ack_bash" -c -- "$1" bash
    # shellcheck disable=SC2016
    exec "${__ack_env[@]}" "$__ack_bash" -c 'eval -- "$(</dev/fd/3)" 3<&-' bash 3< <(printf %s "$1")
}

__ack_begin() {
    __ack_tell started "$__ack_number" "$$"
    exec 3<&- 5>&-
}
