# `display`: shows a file or standard input in the notebook.

__ack_refuse_display() {
    builtin printf 'display: %s\n' "$1" 'usage: display [-t png|jpeg|gif|svg|html|markdown|json] [FILE...]' >&2
    builtin exit 1
}

# $1 is the type, if given, and $2 the file's name. The content is on standard input.
__ack_display_one() (
    builtin local LC_ALL=C TMOUT=0 2>/dev/null
    __ack_kind=${1,,}
    # 13333336 characters of base64 hold the limit of 10 MB.
    if builtin read -rN 13333337 __ack_data < <(__ack_tool base64 -w0 2>/dev/null); then
        __ack_refuse_display "$2 is over 10 MB. Fetch it with %agentcore get."
    fi
    [[ $__ack_data ]] || __ack_refuse_display "$2 is empty."
    { __ack_start=$(\builtin printf %s "${__ack_data:0:800}" | __ack_tool base64 -d); } 2>/dev/null
    __ack_start=${__ack_start#$'\xef\xbb\xbf'}
    [[ $__ack_kind || $__ack_data != iVBOR* ]] || __ack_kind=png
    [[ $__ack_kind || $__ack_data != /9j/* ]] || __ack_kind=jpeg
    [[ $__ack_kind || $__ack_data != R0lGOD* ]] || __ack_kind=gif
    [[ $__ack_kind || ${2,,} != *.@(svg|htm?(l)|md|markdown|json) ]] || __ack_kind=${2##*.}
    [[ $__ack_kind || $__ack_start != *([[:space:]])\<@(svg|\?xml*\<svg)* ]] || __ack_kind=svg
    [[ $__ack_kind || $__ack_start != *([[:space:]])\<* ]] || __ack_kind=html
    [[ $__ack_kind || $__ack_start != *([[:space:]])[\[\{]* ]] || __ack_kind=json
    case ${__ack_kind,,} in
    png) __ack_kind=image/png ;;
    jpg | jpeg) __ack_kind=image/jpeg ;;
    gif) __ack_kind=image/gif ;;
    svg) __ack_kind=image/svg+xml ;;
    htm | html) __ack_kind=text/html ;;
    md | markdown) __ack_kind=text/markdown ;;
    json) __ack_kind=application/json ;;
    *) __ack_refuse_display "can't tell how to show $2. Name its type with -t." ;;
    esac
    __ack_mark "display;$__ack_kind"
    builtin printf %s "$__ack_data" | __ack_frame
    __ack_mark shown
)

# For a subshell.
__ack_display() {
    builtin trap - DEBUG RETURN ERR
    builtin set +o posix
    __ack_kind=''
    case $1 in
    -t | --type)
        __ack_kind=$2
        builtin shift 2 || __ack_refuse_display "$1 needs a type."
        ;;
    -?*) __ack_refuse_display "$1 is not an option." ;;
    esac
    if (($# == 0)); then
        [[ ! -t 0 ]] || __ack_refuse_display 'name a file, or pipe one in.'
        __ack_display_one "$__ack_kind" 'the input'
        builtin exit
    fi
    for __ack_file; do
        [[ -r $__ack_file && ! -d $__ack_file ]] || __ack_refuse_display "$__ack_file is not a readable file."
        # shellcheck disable=SC2094
        __ack_display_one "$__ack_kind" "$__ack_file" <"$__ack_file" || builtin exit
    done
}
