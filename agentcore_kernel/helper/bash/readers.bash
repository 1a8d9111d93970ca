# Finding the process that waits for a cell's terminal. readers.py reads the reply.

__ack_is_terminal() {
    [[ $1 -ef /proc/$shell/fd/47 || $1 -ef /dev/tty ]]
}

# Whether thread $1 polls the terminal, given the address $2 and length $3 of its list.
__ack_polls() {
    local descriptor events
    while read -r descriptor events; do
        ((events & 1)) && __ack_is_terminal "$1/fd/$descriptor" && return
    done < <(dd "if=$1/mem" bs=1 "skip=$(($2))" "count=$((($3 < 200 ? $3 : 200) * 8))" | od -An -vw8 -td4)
    return 1
}

# Whether one of the epoll descriptors that follow thread $1 watches the terminal.
__ack_epolls() {
    local info kind descriptor events
    for info in "${@:2}"; do
        while read -r kind descriptor _ events _; do
            [[ $kind == tfd: ]] && ((16#$events & 1)) && __ack_is_terminal "$1/fd/$descriptor" && return
        done <"$info"
    done
    return 1
}

# Whether thread $1 has a socket, or a terminal for another program.
__ack_relays() {
    local file
    for file in "$1"/fd/*; do
        [[ ! -S $file && ! $file -ef /dev/ptmx && ! $file -ef /dev/pts/ptmx ]] || return 0
    done
    return 1
}

# Where Yama hides a thread's system call, the name of its wait is all that we have.
__ack_waits_by_name() {
    local place
    read -r place <"$1/wchan"
    case $place in
    n_tty_read) how="read" ;;
    # A wait on a socket has this name too.
    wait_woken) how="read" && ! __ack_relays "$1" ;;
    ep_poll | do_epoll_wait) how=poll && __ack_epolls "$1" "$1"/fdinfo/* ;;
    *) return 1 ;;
    esac
}

# Succeeds if thread $1 waits for the terminal, and sets `how` to read, select or poll.
__ack_waits() {
    local call first second
    if ! read -r call first second _ <"$1/syscall"; then
        __ack_waits_by_name "$1"
        return
    fi
    case $HOSTTYPE:$call in
    x86_64:0 | x86_64:19 | aarch64:63 | aarch64:65) how="read" && __ack_is_terminal "$1/fd/$((first))" ;;
    # Only the highest descriptor of a select shows.
    x86_64:23 | x86_64:270 | aarch64:72) how=select && ((second)) && __ack_is_terminal "$1/fd/$((first - 1))" ;;
    x86_64:7 | x86_64:271 | aarch64:73) how=poll && __ack_polls "$1" "$first" "$second" ;;
    x86_64:232 | x86_64:281 | aarch64:22 | *:441) how=poll && __ack_epolls "$1" "$1/fdinfo/$((first))" ;;
    *) return 1 ;;
    esac
}

# Prints the process $1, whose thread $2 waits. Without counts of bytes, its count of sleeps will do.
__ack_print_reader() {
    local role=reader key count written=0 taken=0
    [[ $how == read ]] || ! __ack_relays "$2" || role=relay
    if ! { read -r _ taken && read -r _ written; } <"$1/io"; then
        while read -r key count; do
            [[ $key != voluntary_ctxt_switches: ]] || written=$count taken=$count
        done <"$2/status"
    fi
    echo "${1##*/} $how $role $written $taken"
}

# Prints who in the cell of shell $1 waits for the terminal, or else "none", or "closed" if some
# process may not be inspected. The terminal's modes follow.
__ack_find_reader() {
    local process thread running how found=none
    __ack_alive "$1" && __ack_in_cell || return
    running=$foreground
    for process in /proc/[0-9]*; do
        if __ack_inspect "${process##*/}" && [[ $group == "$running" ]]; then
            [[ -r $process/fd || ! -e $process ]] || found=closed
            for thread in "$process"/task/*; do
                __ack_waits "$thread" && found=$(__ack_print_reader "$process" "$thread") && break 2
            done
        fi
    done
    # If the cell has ended meanwhile, that was only the gate.
    __ack_in_cell || return
    echo "$found"
    if __ack_may_open_terminal; then stty -a <"/proc/$shell/fd/47"; else __ack_ask_feeder ''; fi
}
