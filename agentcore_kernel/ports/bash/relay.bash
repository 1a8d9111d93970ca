# One connection to port $1, as stdin and stdout. connection.py is its other end.
#
# When stdout ends, stderr says why: "refused", or the status of reading the socket.
# The exit comes when stdin has been passed on. Its code is 3 if the server could not be told of that end.
__ack_relay() {
    if ! { exec 3<>"/dev/tcp/127.0.0.1/$1" || exec 3<>"/dev/tcp/::1/$1"; } 2>/dev/null; then
        echo refused >&2
        return
    fi
    # Busybox's cat takes a reset for the end.
    { if hash dd; then dd bs=65536; else cat; fi 2>/dev/null; echo $? >&2; } <&3 &
    exec >&3 2>/dev/null
    # Bash can close a socket, but not one half of it.
    cat && kill -0 $! || return 0
    perl -e 'shutdown STDOUT, 1' || python3 -ISc 'import _socket; _socket.socket(fileno=1).shutdown(1)' || return 3
}
