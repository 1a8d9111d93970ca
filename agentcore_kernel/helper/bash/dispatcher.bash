# The helper's main process, which reads what the client types. Start reading here.
#
#   dispatcher.bash   takes orders and questions, and forks for whatever could block
#   runner.bash       starts one process and waits for it
#   login.bash        tells what a new login has. The cells' shell loads it too
#   fingerprint.bash  tells which VM this is. The cells' shell and terminals load it too
#   sender.bash       numbers what the processes report, and keeps it until the client has it
#   streams.bash      takes bytes from a pipe, as they come
#   questions.bash    answers the questions that are asked beside a cell
#
# messages.py spells what passes between them and the client. Nothing here is kept on disk.
# Descriptor 5 is the sender's inbox. Each line is one short write, so that many may share it.

__ack_tell() {
    local IFS=' '
    printf '%s\n' "$*" >&5
}

# Says message $2 of the series $1: the lines of `body`, and then the words $3. Each line is one write,
# so that whatever else writes to the terminal can't land inside it.
__ack_say() {
    local - IFS=$'\n'
    set -f
    # shellcheck disable=SC2059,SC2086
    ((!${#body})) || printf "\e]7770;$1;$2;+%s\a\n" $body
    printf '\e]7770;%s;%s;=%s %s\a\n' "$1" "$2" "${#body}" "$3"
}

__ack_close() {
    local descriptor
    for descriptor; do
        exec {descriptor}>&-
    done
}

# A child must not keep a process's input open.
__ack_close_pipes() {
    __ack_close "${inputs[@]}" "${writers[@]}" "${stdouts[@]}" "${stderrs[@]}"
}

__ack_turn_echo_off() {
    local pipe
    stty -echo && return
    # `read -s` shows its prompt once echo is off. Killed then, it never turns echo on again.
    exec 3<&0 {pipe}< <(printf -v prompt %1100000s '' && read -rsp "$prompt" <&3 2>&1)
    read -rN 1 <&"$pipe"
    kill -KILL $!
    __ack_close 3 "$pipe"
}

__ack_settle_in() {
    local file
    exec 2>/dev/null
    cd / || exit
    # Out of the way of `pkill bash`.
    printf agentcore >/proc/self/comm
    for file in /proc/self/fd/*; do
        ((${file##*/} < 3)) || __ack_close "${file##*/}"
    done
    __ack_turn_echo_off
    setsid=$(type -P setsid)
    set -f
}

# Our last words must come before the cells' shell goes on, if we have borrowed it.
__ack_end_sender() {
    local tries
    kill "$sender"
    for ((tries = 0; tries < 100; tries++)); do
        kill -0 "$sender" && sleep 0.01 || return
    done
}

__ack_answer() {
    local - IFS=$'\n'
    __ack_close_pipes
    # shellcheck disable=SC2046
    set -- "$1" $(set +f && IFS=$' \t\n' && eval "$data")
    body=${*:2}
    __ack_say "$nonce" "$1" answer
}

# Each piece of input has a writer of its own, which waits for the one before it to end.
__ack_write_input() {
    local before=${writers[$1]-} writer
    # shellcheck disable=SC2031
    exec {writer}< <(
        exec 3>&"${inputs[$1]}" </dev/null
        [[ ! $before ]] || exec <&"$before"
        __ack_close_pipes
        read -r
        printf %s "$data" | base64 -d >&3
        __ack_tell report "$1" taken $?
    )
    writers[$1]=$writer
    [[ ! $before ]] || __ack_close "$before"
}

__ack_close_input() {
    # shellcheck disable=SC2086
    __ack_close ${inputs[$1]-} ${writers[$1]-}
    unset "inputs[$1]" "writers[$1]"
}

__ack_obey() {
    case $1 in
    start) __ack_start "$2" "$3" ;;
    input) [[ ! ${inputs[$2]-} ]] || __ack_write_input "$2" ;;
    close) __ack_close_input "$2" ;;
    signal | hold | go) __ack_tell "$@" ;;
    forget)
        __ack_tell "$@"
        __ack_close_input "$2"
        # shellcheck disable=SC2086
        __ack_close ${stdouts[$2]-} ${stderrs[$2]-}
        unset "stdouts[$2]" "stderrs[$2]"
        ;;
    esac
}

# Arguments: the nonce, a number, the length of `data`, and words. Only the next order is obeyed.
__ack_take() {
    if [[ $4 == hello ]]; then
        nonce=$1
        __ack_tell hello "$nonce" "$accepted" "${@:5}"
    elif [[ $1 == "$nonce" && $3 == "${#data}" ]]; then
        case $4 in
        received) __ack_tell "${@:4}" ;;
        ask) __ack_answer "$2" & disown ;;
        *) [[ $2 != $((accepted + 1)) ]] || { __ack_obey "${@:4}"; __ack_tell accepted $((++accepted)); } ;;
        esac
    fi
}

__ack_dispatch() {
    local line data='' nonce='' accepted=0 setsid body
    # Our ends of pipes, by the number that the client gave their process.
    local -a inputs=() writers=() stdouts=() stderrs=()
    __ack_settle_in
    exec 5> >(__ack_send)
    sender=$!
    trap __ack_end_sender EXIT
    # Lines of other forms are torn, or are the script being loaded again.
    while IFS='' read -r line; do
        if [[ ${line:0:2} == '#+' ]]; then
            data+=${line:2}
        else
            # shellcheck disable=SC2086
            [[ $line != '#'*' .' ]] || __ack_take ${line:1:-2}
            data=''
        fi
    done
}
