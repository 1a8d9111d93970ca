# Completion and help. The user's text is only ever an argument here, and never evaluated.

# Lists the paths that start with $2, after the ~ or $NAME in $1. $3 is a test, such as -e.
__ack_complete_path() {
    builtin local __ack_found __ack_name=${1//[\$\{\}]/} __ack_root=''
    case $1 in
    '~') __ack_root=$HOME ;;
    ?*) __ack_root=${!__ack_name} ;;
    esac
    builtin set +f
    builtin shopt -s nullglob
    builtin shopt -u failglob
    for __ack_found in "$__ack_root$2"*; do
        if [[ -d $__ack_found ]]; then
            builtin printf 'path %s/\n' "${__ack_found#"$__ack_root"}"
        elif builtin test "$3" "$__ack_found"; then
            builtin printf 'path %s\n' "${__ack_found#"$__ack_root"}"
        fi
    done
}

# Prints what bash's programmable completion offers for the words given.
__ack_complete_words() {
    builtin local __ack_spec __ack_options __ack_function='' __ack_library=/usr/share/bash-completion/bash_completion
    if ! builtin complete -p -- "$1" >/dev/null; then
        # shellcheck disable=SC1090
        builtin declare -F _completion_loader >/dev/null || builtin source "$__ack_library" >/dev/null
        _completion_loader "$1" >/dev/null
    fi
    __ack_spec=$(\builtin complete -p -- "$1") || builtin return
    __ack_options=()
    builtin eval "__ack_spec=($__ack_spec)"
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*" COMP_TYPE=9 COMP_KEY=9 COMPREPLY=()
    COMP_POINT=${#COMP_LINE}
    builtin set -- "${__ack_spec[@]:1:${#__ack_spec[@]}-2}"
    while (($#)); do
        case $1 in
        -F) __ack_function=$2 && builtin shift ;;
        -C)
            builtin export COMP_LINE COMP_POINT
            builtin eval "$2"' "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"'
            builtin shift
            ;;
        -o) builtin shift ;;
        -[AGWXPS]) __ack_options+=("$1" "$2") && builtin shift ;;
        *) __ack_options+=("$1") ;;
        esac
        builtin shift
    done
    [[ ! $__ack_function ]] ||
        "$__ack_function" "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}" >/dev/null
    builtin printf '%s\n' "${COMPREPLY[@]}"
    builtin compgen "${__ack_options[@]}" -- "${COMP_WORDS[-1]}"
}

# Arguments: what to complete, the word's root and rest, and the words for programmable completion.
__ack_complete() (
    builtin trap - ERR
    builtin local IFS=$' \t\n'
    case $1 in
    variable) builtin compgen -P 'word ' -v -- "$3" ;;
    command)
        # compgen also lists this folder's folders, as if they were commands.
        builtin compgen -c -- "$3" | while builtin read -r __ack_word; do
            [[ -d $__ack_word ]] && ! builtin type -- "$__ack_word" >/dev/null || builtin printf 'word %s\n' "$__ack_word"
        done
        ;;
    program) __ack_complete_path "$2" "$3" -x ;;
    folder) __ack_complete_path "$2" "$3" -d ;;
    argument)
        __ack_found=$( (($# < 5)) || __ack_complete_words "${@:4}")
        [[ $__ack_found ]] || __ack_complete_path "$2" "$3" -e
        while builtin read -r __ack_word; do
            [[ ! -d ${__ack_word/#\~\//$HOME/} ]] || __ack_word=${__ack_word%/}/
            builtin printf 'word %s\n' "$__ack_word"
        done <<<"$__ack_found"
        ;;
    esac 2>/dev/null
)

__ack_explain() (
    case $(\builtin type -t -- "$1") in
    builtin | keyword) builtin help -- "$1" ;;
    file)
        builtin type -- "$1"
        [[ $1 == */* ]] || MANWIDTH=80 MANPAGER=cat command man -- "$1" | __ack_tool cat
        ;;
    function)
        case $1 in
        exit | logout | trap | wait) builtin help -- "$1" ;;
        display) __ack_refuse_display 'shows files, or standard input, in the notebook.' 2>&1 ;;
        *) builtin type -- "$1" ;;
        esac
        ;;
    alias) builtin type -- "$1" ;;
    esac 2>/dev/null
)
