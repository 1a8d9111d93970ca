# The questions that are asked beside a running cell. Each may safely be asked again, sync with a new mark.
# A shell is named by its identity, PID:START_TIME.

# Sets name, state, parent, group, session, terminal, foreground and born for process $1.
__ack_inspect() {
    local line
    read -r line <"/proc/$1/stat" || return
    name=${line#*(} name=${name%)*}
    # shellcheck disable=SC2086
    set -- ${line##*) }
    state=$1 parent=$2 group=$3 session=$4 terminal=$5 foreground=$6 born=${20}
    [[ $state != Z ]]
}

# Sets shell, and what __ack_inspect does, for the identity $1.
__ack_alive() {
    shell=${1%:*}
    __ack_inspect "$shell" && [[ $born == "${1#*:}" ]]
}

# Whether a link can still reach the shell $1. One that has lost its terminal is about to die. Sets shell.
__ack_reachable() {
    local outer
    __ack_alive "$1" || return
    # With a journal, the service's terminal belongs to `script`.
    outer=$parent
    __ack_inspect "$outer" && [[ $name == script ]] || outer=$shell
    __ack_inspect "$outer" || return
    # In an image that gives shells no controlling terminal, we have none either.
    ((terminal)) || { __ack_inspect $$ && ((!terminal)); }
}

# Prints those of the identities given that a link can still reach.
__ack_survivors() {
    local identity
    for identity; do
        ! __ack_reachable "$identity" || echo "$identity"
    done
}

# See shell/bash/state.bash.
__ack_in_cell() {
    [[ -e /proc/$shell/fd/48 && ! /proc/$shell/fd/48 -ef /dev/null ]]
}

# Finds our shell by its feeder, and prints its token, identity and journal. The last letter of token $1
# names the release, and may differ.
__ack_locate() {
    local process folder found
    for process in /proc/[0-9]*; do
        if __ack_inspect "${process##*/}" && [[ $name == "ack${1%?}"? ]] && found=${name#ack} &&
            __ack_inspect "$group"; then
            [[ $(__ack_survivors "$group:$born") ]] || continue
            echo "$found $group:$born"
            for folder in {"${TMPDIR:-/tmp}",/tmp}/agentcore-kernel-*".$parent.$1"; do
                [[ ! -d $folder ]] || echo "$folder"
            done
            return
        fi
    done
}

# Finds the terminal of $1 columns and $2 rows. Prints its age in seconds, and "own" if its bash has
# the foreground.
__ack_describe_terminal() {
    local process size uptime
    for process in /proc/[0-9]*; do
        if __ack_inspect "${process##*/}" && ((session == ${process##*/} && terminal)); then
            # shellcheck disable=SC2016
            size=$("$BASH" -O checkwinsize -c '"$BASH" -c :; echo $COLUMNS $LINES' 2>"$process/fd/0")
            if [[ $size == "$1 $2" ]]; then
                read -r uptime _ </proc/uptime
                echo $((10#${uptime/./} - born))e-2
                [[ $foreground != "$group" || $name != *bash ]] || echo own
                return
            fi
        fi
    done
}

# It may be root's. Opened as /dev/tty, it would be our own.
__ack_may_open_terminal() {
    [[ ! /proc/$shell/fd/47 -ef /dev/tty && -w /proc/$shell/fd/47 && -r /proc/$shell/fd/47 ]]
}

# Has the shell's feeder write the mark $1.
__ack_ask_feeder() {
    local process
    for process in /proc/[0-9]*; do
        if [[ -p $process/fd/42 ]] && __ack_inspect "${process##*/}" && [[ $group:$name == "$shell":ack* ]]; then
            echo "$1" >"$process/fd/42"
            kill -USR1 "${process##*/}"
            return
        fi
    done
}

# Prints the offset of $1 in its input, as OFFSET or OFFSET:MATCH. Busybox's grep refuses -b before it reads.
# Python answers on descriptor 3, since a wrapper around it may print too.
__ack_offset_of() {
    LC_ALL=C grep -aboF -m1 -- "$1" || (($? == 1)) ||
        python3 -ISc 'import os, sys; os.write(3, b"%d" % sys.stdin.buffer.read().index(sys.argv[1].encode()))' \
            "$1" 3>&1 >/dev/null
} 2>/dev/null

# Writes the mark $2 into the output of shell $1. Prints where it starts in the journal $3.
__ack_sync() {
    local segments first tries found
    if ! __ack_reachable "$1"; then
        echo gone
        return
    fi
    segments=("$3"/[0-9]*) first=${segments[-1]##*/}
    { __ack_may_open_terminal && printf %s "$2" >"/proc/$shell/fd/47"; } || __ack_ask_feeder "$2"
    [[ $3 && -d $3 ]] || return
    [[ $first == [0-9]* ]] || first=0
    for ((tries = 0; tries < 20; tries++)); do
        found=$(for segment in "$3"/[0-9]*; do
            ((10#${segment##*/} < 10#$first)) || cat "$segment"
        done | __ack_offset_of "$2")
        if [[ $found ]]; then
            echo $((10#$first * 4194304 + ${found%%:*}))
            return
        fi
        sleep "0.0$((tries < 9 ? tries + 1 : 9))"
    done
}

# Prints the first offset from $2 on that journal $1 still has, then at most $3 bytes from there.
__ack_read_journal() {
    local segment start
    for segment in "$1"/[0-9]*; do
        start=$((10#${segment##*/} * 4194304))
        if ((start + 4194304 > $2)); then
            echo $((start > $2 ? start : $2))
            tail -c "+$((start > $2 ? 1 : $2 - start + 1))" "$segment" | head -c "$3" | base64 -w 960
            return
        fi
    done
}

# Says "busy" if shell $1 waits for a program or uses the processor, as it does in a trap of the user's.
__ack_is_busy() {
    local before after place
    __ack_alive "$1" && read -r before <"/proc/$shell/stat" && sleep 0.2 && read -r after <"/proc/$shell/stat" || return
    read -r place <"/proc/$shell/wchan"
    [[ $before == "$after" && $state != [RD] && $foreground == "$group" && $place != do_wait ]] || echo busy
}

__ack_poke() {
    if __ack_alive "$1"; then kill -CONT "$shell"; else echo gone; fi
}

# Ctrl-C reaches only the running job. Interrupted too, shell $1 stops however that job ends.
__ack_warn() {
    local tries before=''
    # A signal would leave a job that is just starting half made, so let the shell come to rest.
    for ((tries = 0; tries < 10; tries++)); do
        __ack_alive "$1" && __ack_in_cell || return
        if [[ $before == "S $foreground" && $state == S ]]; then
            ((foreground == group)) || kill -INT "$shell"
            return
        fi
        before="$state $foreground"
        sleep 0.01
    done
}

# Stops the rest of the cell in shell $1, and sends signal $2 to what it is running.
__ack_stop() {
    local process running
    __ack_alive "$1" && { __ack_in_cell || [[ $foreground != "$group" ]]; } || return
    running=$session:$foreground
    kill -URG "$shell"
    for process in /proc/[0-9]*; do
        if [[ $2 && $process != "/proc/$shell" ]] && __ack_inspect "${process##*/}"; then
            [[ $session:$group != "$running" || $name == ack???????????? ]] || kill "-$2" "${process##*/}"
        fi
    done
}
