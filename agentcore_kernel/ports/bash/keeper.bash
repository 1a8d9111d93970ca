# Says what a connection to port $1 would find, without making one, and then waits to be killed.
__ack_keep_forward() {
    local port address state found=silent
    printf -v port %04X "$1"
    # Out of the way of `pkill bash`.
    printf agentcore >/proc/self/comm
    while read -r _ address _ state _; do
        # Without their zeros, these are the addresses of every interface, and of loopback.
        [[ $state != 0A || $address != *:$port || ! ${address//0/} =~ ^(|1|(FFFF)?17F): ]] || found=listening
    done < <(cat /proc/net/tcp /proc/net/tcp6)
    # Nothing can listen on port 0.
    [[ $(: 2>&1 </dev/tcp/127.0.0.1/0) != *'No such file'* ]] || found=unable
    echo "$found"
    read -r
} 2>/dev/null
