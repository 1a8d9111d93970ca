# The VM's side of put and get. Only base64, cat, ls, mkdir and rm are certain to exist.

__ack_has() {
    PATH=$__ack_path builtin type -P "$@" >/dev/null
}

__ack_file_size() (
    IFS=' '
    builtin set -f
    # shellcheck disable=SC2046
    builtin set -- $(LS_BLOCK_SIZE=1 __ack_tool ls -dlnL -- "$1" 2>/dev/null)
    builtin echo "${5:-0}"
)

__ack_digest() {
    ! __ack_has sha256sum || __ack_tool sha256sum
}

# Prints "KIND SIZE PATH" and a NUL for $1$2 and all below it. PATH is relative to $1.
__ack_walk() {
    builtin local child
    if [[ -f $1$2 && -x $1$2 ]]; then
        builtin printf 'program %s %s\0' "$(__ack_file_size "$1$2")" "$2"
    elif [[ -f $1$2 ]]; then
        builtin printf 'file %s %s\0' "$(__ack_file_size "$1$2")" "$2"
    elif [[ ! -d $1$2 || ($2 && -L $1$2) ]]; then
        builtin printf 'other 0 %s\0' "$2"
    else
        builtin printf 'folder 0 %s\0' "$2"
        [[ -r $1$2 && -x $1$2 ]] || builtin printf 'locked 0 %s\0' "$2"
        for child in "$1$2"/*; do
            __ack_walk "$1" "$2/${child##*/}"
        done
    fi
}

__ack_list() (
    builtin unset GLOBIGNORE
    builtin set +f
    builtin shopt -s nullglob dotglob
    builtin shopt -u failglob
    [[ ! -e $1 ]] || __ack_walk "$1" ''
)

# The first $2 bytes of $1, so that a growing log can be fetched. Files in /proc claim size 0.
__ack_content() {
    if (($2)) && __ack_has head; then
        __ack_tool head -c "$2" -- "$1"
    else
        __ack_tool cat -- "$1"
    fi
}

# Prints $1, of size $2, as base64 from offset $3 (a multiple of 3), then "." and its digest.
__ack_send() (
    builtin set -o pipefail
    LC_ALL=C IFS=' ' left=$(($3 * 4 / 3))
    command exec 2>/dev/null 3< <(__ack_content "$1" "$2" 2>/dev/null | __ack_digest)
    __ack_content "$1" "$2" | __ack_tool base64 -w0 | {
        while ((left > 0)) && builtin read -rN $((left < 1000000 ? left : 1000000)); do
            left=$((left - ${#REPLY}))
        done
        __ack_tool cat
    } || builtin exit
    builtin read -r digest _ <&3
    builtin printf .%s "$digest"
)

# Appends the base64 typed at the terminal to $1, which must be $2 bytes long.
__ack_receive() (
    [[ $(__ack_file_size "$1") == "$2" ]] && __ack_tool mkdir -p -- "${1%/*}/" || builtin exit
    command exec >>"$1" || builtin exit
    if __ack_has stty; then
        modes=$(__ack_tool stty -g <&47)
        builtin trap '__ack_tool stty "$modes" <&47' EXIT
        __ack_tool stty sane -echo <&47
    fi
    builtin printf '\1' >&47
    __ack_tool base64 -d <&47 || ! __ack_tool cat <&47 >/dev/null
)

# Puts the finished file $1 in the place of $2. $3 is "program" to make it executable.
__ack_commit() (
    if [[ -d $2 ]]; then
        builtin echo 'a folder has that name'
        builtin exit 1
    elif __ack_has chmod; then
        [[ ! -e $2 ]] || __ack_tool chmod --reference="$2" -- "$1" 2>/dev/null
        [[ $3 != program ]] || __ack_tool chmod +x -- "$1"
    fi
    if __ack_has mv; then
        __ack_tool mv -f -- "$1" "$2"
    else
        __ack_tool cat -- "$1" >|"$2" && __ack_tool rm -f -- "$1"
    fi
)
