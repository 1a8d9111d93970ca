# Starting a process. `data` holds the script for it, which command.py writes.

# Sets `environment` from the cells' shell with identity $1. See shell/bash/environment.bash.
__ack_fetch_environment() {
    local note
    exec {note}<"/proc/${1%:*}/fd/43" || return
    IFS='' read -rN 99999999 environment <&"$note"
    [[ ! -p /proc/self/fd/$note ]] || __ack_refill "$note" 3>"/proc/self/fd/$note"
    __ack_close "$note"
    [[ $environment == __ack_folder=* ]]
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

# Starts process $1 in the environment of the cells' shell with identity $2.
__ack_start() {
    local environment='' shell=${2%:*} input stdout stderr
    if ! (($1 > 0)) || ! __ack_alive "$2"; then
        __ack_tell report "$1" refused gone
        return
    fi
    __ack_fetch_environment "$2" || environment=''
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
    declare -f __ack_tell __ack_refuse __ack_inherit __ack_take_bearings __ack_begin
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
    [[ $__ack_environment ]] || __ack_refuse environment
    # An attribute such as integer or read-only would be in the way of the client's own values.
    # shellcheck disable=SC2317,SC2329
    declare() { [[ $1 == *[aAn]* ]] || export -- "${2?}"; }
    eval "$__ack_environment"
    unset -f declare
}

# For a chore: sets __ack_folder, HOME and the umask, which are the first line of the shell's note.
__ack_take_bearings() {
    local line key
    PATH=$__ack_path HOME=$__ack_home __ack_folder=/proc/$__ack_shell/cwd
    if [[ $__ack_environment ]]; then
        line=${__ack_environment%%$'\n'*} && eval "$line"
    else
        # A cell may have closed the note. With no word from the kernel either, private is the safe guess.
        while read -r key line && [[ $key != Umask: ]]; do :; done <"/proc/$__ack_shell/status"
        umask "${line:=077}"
    fi
    __ack_umask=${line##* }
}

__ack_begin() {
    __ack_tell started "$__ack_number" $$
    exec 3<&- 5>&-
}
