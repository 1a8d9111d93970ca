# The feeder's watch for a process that waits for a cell's terminal. Each change is told in a mark,
# which so takes its place among the output. cells/readers.py reads it.
#
#   thread, how       the folder in /proc of the thread that waits, and its kind of call
#   found, told       the facts as they are, and as the last mark had them
#   due               when to tell them again, or to look at the modes while nothing waits
#   before, lap       the time, children and bytes taken at the last wake, and how many waits have timed out
#   restless          how many looks in a row have found that the thread woke
#   processes, strangers   those that are in our session, and those that are not

__ack_forget_reader() {
    # By now, another process may have a stranger's number.
    ((SECONDS < strangers_until)) || strangers=() strangers_until=$((SECONDS + 20))
    newest='' thread='' told=none before=() lap=0 restless=0 due=$((SECONDS + 3)) until_next_look=0.05
}

__ack_is_terminal() {
    [[ $1 -ef /dev/fd/47 || $1 -ef /dev/tty ]]
}

# Prints the 8-byte numbers, or with $4 the pairs of 4-byte ones, in $3 bytes at address $2 of thread $1.
__ack_peek() {
    dd "if=$1/mem" bs=1 "skip=$(($2))" "count=$3" | od -An -vw8 "-td${4-8}"
}

# Whether thread $1 polls the terminal, given the address $2 and length $3 of its list.
__ack_polls() {
    local descriptor events
    while read -r descriptor events; do
        ((events & 1)) && __ack_is_terminal "$1/fd/$descriptor" && return
    done < <(__ack_peek "$1" "$2" $((($3 < 200 ? $3 : 200) * 8)) 4)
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

# Succeeds if thread $1 waits for the terminal. Sets `how` to read, select or poll, `stack` to its
# stack pointer, and for a select, `limit` to the address of its time limit.
__ack_waits() {
    local call first second
    stack='' limit=0
    if ! read -r call first second _ _ limit _ stack _ <"$1/syscall"; then
        __ack_waits_by_name "$1"
        return
    fi
    case $HOSTTYPE:$call in
    x86_64:0 | x86_64:19 | aarch64:63 | aarch64:65) how="read" && __ack_is_terminal "$1/fd/$((first))" ;;
    # Only the highest descriptor of a select shows.
    x86_64:23 | x86_64:270 | aarch64:72) how=select && ((second)) && __ack_is_terminal "$1/fd/$((first - 1))" ;;
    x86_64:7 | x86_64:271 | aarch64:73) how=poll && ((cost += 50)) && __ack_polls "$1" "$first" "$second" ;;
    x86_64:232 | x86_64:281 | aarch64:22 | *:441) how=poll && __ack_epolls "$1" "$1/fdinfo/$((first))" ;;
    *) return 1 ;;
    esac
}

# Sets `thread` to the one in the foreground that waits for the terminal, and `children` to how many its
# process has. If there is none, sets `found` to "none", or to "closed" if some process is hidden from us.
__ack_find_reader() {
    local process each line ours running last parents=() cost=$((restless * restless))
    thread='' found=none
    read -r line <"/proc/$shell/stat" || return
    # shellcheck disable=SC2086
    set -- ${line##*) } && ours=$4 running=$6
    # Unless a process has been started since, the last list will do.
    read -r _ _ _ _ last </proc/loadavg
    [[ $last == "$newest" && $last == [1-9]* ]] || processes=(/proc/[0-9]*)
    newest=$last
    set -- "${processes[@]}" && processes=()
    for process; do
        [[ ! ${strangers[${process:6}]-} ]] || continue
        read -r line <"$process/stat" || continue
        # shellcheck disable=SC2086
        set -- ${line##*) }
        ((cost++, parents[$2]++))
        if [[ $4 != "$ours" || $line == *"(ack$token)"* ]]; then
            strangers[${process:6}]=1
            continue
        fi
        processes+=("$process")
        if [[ $3 == "$running" && ! $thread ]]; then
            [[ -r $process/fd || ! -e $process ]] || found=closed
            for each in "$process"/task/*; do
                ((++cost)) && __ack_waits "$each" && thread=$each && break
            done
        fi
    done
    process=${thread%/task/*}
    children=${parents[${process:6} + 0]-0}
    # Looking must never take much of the VM's time, even at a reader that is `restless`, and wakes all along.
    ((cost = cost < 930 ? cost + 70 : 999))
    printf -v until_next_look 0.%03d "$cost"
    [[ $thread ]]
}

# Sets wakes, and the counts of bytes `taken` and `written` and of `reads`. Without those, wakes will do.
__ack_count() {
    local key count tasks=("${thread%/*}"/*) io=$thread/io
    wakes=''
    while read -r key count _; do
        [[ $key != @(State:|voluntary_ctxt_switches:) ]] || wakes+=$count
    done <"$thread/status"
    # A process's own counts take in those of each child that ends.
    ((${#tasks[@]} == 1)) || io=${thread%/task/*}/io
    { read -r _ taken && read -r _ written && read -r _ reads; } <"$io" || taken=$wakes written=$wakes reads=$wakes
}

__ack_read_modes() {
    local word key=''
    modes=''
    for word in $(stty -a <&47); do
        [[ $word != ?(-)@(echo|echok|icanon|icrnl|inlcr) ]] || modes+=$word,
        [[ $key$word != lnext=\<undef\>* ]] || modes+=no-lnext,
        if [[ $word == = ]]; then key+='='; else key=$word; fi
    done
}

# Sets `found` to the facts of the wait of `thread`. `before` has those of the last one.
__ack_describe_reader() {
    local role=reader ends='' process=${thread%/task/*} seconds fraction
    [[ $how == read ]] || ! __ack_relays "$thread" || role=relay
    __ack_read_modes
    # A long wait that ends with no input and no child's end has timed out. Any next is another.
    if [[ $how != poll && ${before[2]} == "$taken" ]] && ((children >= before[1])); then
        ((now - before[0] < 120 || ++lap))
    fi
    [[ ${before[2]} == "$taken" ]] || restless=0 until_next_look=0.03
    before=("$now" "$children" "$taken")
    # Each `read` of a list waits at a depth of its own.
    [[ $process/exe -ef /proc/$shell/exe ]] || stack=''
    if [[ $how == select ]] && ((limit)); then
        read -rd '' seconds fraction < <(__ack_peek "$thread" "$limit" 16)
        ends=${fraction:+$((seconds * 100 + fraction / 10000000))}
    fi
    found="${process:6} $how $role $lap ${stack:--} $written $taken $reads ${ends:--} ${modes:--}"
}

__ack_watch() {
    local now earlier=$thread:$wakes
    [[ ! $thread ]] || __ack_count
    if [[ ! $thread || $thread:$wakes != "$earlier" ]]; then
        read -r now _ </proc/uptime && now=$((10#${now/./}))
        ((restless = ${#thread} ? restless + (restless < 20) : 0))
        if __ack_find_reader; then
            __ack_count; __ack_describe_reader
        elif [[ $told != @(none|closed|hidden) ]] || ((SECONDS < due)); then
            [[ $told != hidden ]] || found=$told
        else
            __ack_read_modes
            [[ $modes != *-echo,* ]] || found=hidden
            due=$((SECONDS + 2))
        fi
    else
        restless=0 until_next_look=0.03
    fi
    # If the cell has ended meanwhile, that was only the gate. A mark may be lost, so a wait is told again.
    if ! read -t 0 <&3 && [[ $found != "$told" || ($thread && $SECONDS -ge $due) ]]; then
        told=$found due=$((SECONDS + 3))
        __ack_say "reader;$ticket;$found"
    fi
}
