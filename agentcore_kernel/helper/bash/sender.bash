# The sender: gives each report a number, and keeps it until the client says that it has it.
#
# It takes more from the processes' pipes only while less than a window's worth is kept. So a flood
# waits in its own pipe, and other processes' output is never far behind.
# A stream is named by its process and descriptor, as in 7.2 for the stderr of process 7.

# Sends the words $@, with `body`.
__ack_report() {
    ((sent++, kept += ${#body} + 200))
    heads[sent]=$* bodies[sent]=$body
    __ack_say "$token" "$sent" "$*"
    body=''
}

# The client has every report up to $1, and takes a window of $2 bytes.
__ack_on_received() {
    while ((received < $1 && received < sent)); do
        ((received++))
        ((kept -= ${#bodies[received]} + 200))
        unset "heads[received]" "bodies[received]"
    done
    window=$2 heard=$SECONDS
}

# Arguments: the nonce, the count of orders obeyed, those of __ack_on_received, and the patience.
__ack_on_hello() {
    local number
    nonce=$1 token=${token:-t$1} patience=$5
    __ack_on_received "$3" "$4"
    __ack_say "$nonce" "$2" "hello $token $fingerprint"
    for number in "${!heads[@]}"; do
        body=${bodies[number]}
        __ack_say "$token" "$number" "${heads[number]}"
    done
    body=''
}

__ack_on_open() {
    local stdout stderr
    exec {stdout}<"/proc/$$/fd/$2" {stderr}<"/proc/$$/fd/$3" || exit
    pipes[$1.1]=$stdout pipes[$1.2]=$stderr
    __ack_await "$1.1"
    __ack_await "$1.2"
}

__ack_await() {
    __ack_watch "$1" <&"${pipes[$1]}" &
    watchers[$1]=$!
    disown
}

# The watcher of stream $1 has read the bytes $3, and then found $2: more, nothing or the end.
__ack_on_seen() {
    [[ ${pipes[$1]-} ]] || return
    unset "watchers[$1]"
    [[ ! $3 ]] || __ack_report "${1%.*}" bytes "${1#*.}" "$3"
    if [[ $2 == end ]]; then
        __ack_report "${1%.*}" end "${1#*.}"
    elif [[ $2 == more || ${holds[$1]-} ]] || ((kept > window + 500000)); then
        queue+=("$1")
    else
        __ack_await "$1"
    fi
}

__ack_on_go() {
    [[ ${holds[$1.$2]-} != waiting ]] || queue+=("$1.$2")
    unset "holds[$1.$2]"
}

__ack_on_forget() {
    local stream
    for stream in "$1.1" "$1.2"; do
        [[ ! ${watchers[$stream]-} ]] || kill -KILL "${watchers[$stream]}"
        [[ ! ${pipes[$stream]-} ]] || __ack_close "${pipes[$stream]}"
        unset "watchers[$stream]" "pipes[$stream]" "holds[$stream]"
    done
    unset "groups[$1]"
}

__ack_on_message() {
    case $1 in
    hello | received | open | seen | go | forget) "__ack_on_$1" "${@:2}" ;;
    accepted) heard=$SECONDS && __ack_say "$nonce" "$2" accepted ;;
    report) __ack_report "${@:2}" ;;
    started) groups[$2]=$3 && __ack_report "$2" started "$3" ;;
    hold) holds[$2.$3]=${holds[$2.$3]-asked} ;;
    signal) [[ ! ${groups[$2]-} ]] || kill "-$3" -- "-${groups[$2]}" ;;
    esac
}

# Gives the first stream in the queue its turn.
__ack_take_turn() {
    local stream=${queue[0]} process=${queue[0]%.*}
    queue=("${queue[@]:1}")
    if [[ ! ${pipes[$stream]-} ]]; then
        return
    elif [[ ${holds[$stream]-} ]]; then
        holds[$stream]=waiting
    elif ! read -rt 0 <&"${pipes[$stream]}"; then
        __ack_await "$stream"
    elif ! body=$("$drain" $((window - kept)) <&"${pipes[$stream]}"); then
        body='' && __ack_report "$process" lost
    elif ((${#body})); then
        __ack_report "$process" bytes "${stream#*.}"
        queue+=("$stream")
    else
        __ack_await "$stream"
    fi
}

__ack_end_everything() {
    local group
    for group in "${groups[@]}"; do
        kill -KILL -- "-$group"
    done
    kill -KILL "${watchers[@]}"
    kill -PIPE $$
}

# It ends when the client has been silent for its patience, or for ten minutes if no process runs.
__ack_send() {
    # These are global, since the trap may run after this function's own are gone.
    declare -gA pipes=() watchers=() holds=()
    declare -ga heads=() bodies=() queue=() groups=()
    local token='' sent=0 received=0 kept=0 window=0 heard=$SECONDS patience drain left message fingerprint
    fingerprint=$(__ack_print_fingerprint)
    exec 5>/proc/self/fd/0
    trap __ack_end_everything EXIT
    while true; do
        if ((${#queue[@]} && kept <= window * 3 / 4)) && ! read -rt 0; then
            [[ ${drain-} ]] || __ack_choose_drain
            __ack_take_turn
        else
            left=$((heard + (${#groups[@]} ? patience : 600) - SECONDS))
            ((left > 0)) && read -rt "$left" -a message || exit
            __ack_on_message "${message[@]}"
        fi
    done
}
