# Taking bytes from the pipe on stdin without waiting for more. A bash variable can't hold a NUL, and
# base64 holds back what it has read, so neither is enough alone.

# Waits for stream $1 to have something, and tells the sender. A short line costs no program at all.
__ack_watch() {
    local byte bytes='' next=more
    while ((${#bytes} < 160)); do
        if [[ $bytes ]] && ! read -rt 0; then
            next=nothing && break
        elif ! IFS='' read -rd '' -n 1 byte; then
            next=end && break
        fi
        printf -v byte %02x "'$byte"
        bytes+=${byte: -2}
    done
    __ack_tell seen "$1" "$next" "$bytes"
}

# Each way to drain prints what is in the pipe as base64, and aims at no more than $1 bytes.
__ack_choose_drain() {
    if dd iflag=nonblock </dev/null; then
        drain=__ack_drain_until_empty
    elif dd </dev/null; then
        drain=__ack_drain_once
    else
        drain=__ack_drain_to_sentinel
    fi
}

__ack_drain_until_empty() {
    # Opened anew, the pipe is non-blocking for dd alone, which fails with 1 on finding it empty.
    dd if=/proc/self/fd/0 iflag=nonblock bs=64K count=$(($1 > 1400000 ? 16 : $1 / 90000 + 1)) | base64 -w 960
    [[ ${PIPESTATUS[*]} == [01]' 0' ]]
}

__ack_drain_once() {
    set -o pipefail
    dd bs=65536 count=1 | base64 -w 960
}

# With no dd, we put a word of our own into the pipe, and read up to it.
__ack_drain_to_sentinel() {
    local piece sentinel=$token$sent$RANDOM
    set -o pipefail
    exec 3>/proc/self/fd/0
    printf '%s\0' "$sentinel" >&3 &
    {
        while IFS='' read -rd '' piece && [[ $piece != *"$sentinel" ]]; do
            printf '%s\0' "$piece"
        done
        printf %s "${piece:0:-${#sentinel}}"
    } | base64 -w 960
}
