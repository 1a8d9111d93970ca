# `trap`. We need some signals and conditions ourselves, so for these it keeps the user's handlers
# in __ack_traps, and sets traps that run them beside ours.
# shellcheck disable=SC1003,SC2016,SC2064

# __ack_print_state has this list too, since it may call no function.
__ack_is_shared() {
    [[ $1 == @(EXIT|ERR|DEBUG|RETURN|INT|CHLD|CONT|URG|RTMAX?(-1)) ]]
}

__ack_arm_traps() {
    builtin local __ack_signal __ack_users
    for __ack_signal; do
        __ack_users=${__ack_traps[$__ack_signal]-}
        case $__ack_signal in
        EXIT) __ack_arm_exit ;;
        ERR) __ack_arm_error "$__ack_users" ;;
        DEBUG) __ack_arm_watched_debug "$__ack_users" ;;
        RETURN) __ack_arm_guarded RETURN "$__ack_users" ;;
        INT) __ack_arm_interrupt ;;
        CHLD) __ack_arm_children "$__ack_users" ;;
        CONT) builtin trap -- "${__ack_traps[CONT]--}" CONT ;;
        URG) builtin trap "{ \\__ack_load $__ack_feeder &&
            \\__ack_on_stop || \\builtin return 130; } 2>/dev/null" URG ;;
        esac
    done
}

# Sets the DEBUG or RETURN trap $1 to run $2 for the user's commands alone. An empty one stands for
# none, since returning from a function would bring a removed one back.
__ack_arm_guarded() {
    builtin local '__ack_where=${__ack_quiet:-0}:${FUNCNAME-}:${BASH_SOURCE+file}:$BASH_COMMAND'
    builtin local '__ack_ours=[1-9]* | 0:trap:* | 0:wait:* | 0:exit:* | 0:logout:* | 0:display:* | 0:__ack_*'
    if __ack_is_shell; then
        # Only the feeder's line is in no file.
        __ack_ours+=' | 0:::*'
        # A handler that fails every cell must not keep itself from being removed.
        ((__ack_result == 0)) || __ack_ours+=' | 0::file:trap\ *DEBUG*'
    fi
    builtin trap -- "${2:+"case $__ack_where in $__ack_ours) ;; *) $2"$'\nesac'}" "$1"
}

# Sets __ack_signal to the name of signal $1, without SIG. Fails, as `trap` does, if there is none.
__ack_name_signal() {
    builtin trap -p -- "$1" >/dev/null || builtin return
    __ack_signal=${1^^}
    [[ $1 == *[^0-9]* ]] || __ack_signal=$(\builtin kill -l "$1")
    __ack_signal=${__ack_signal#SIG}
}

__ack_print_traps() {
    builtin local __ack_status=0
    (($#)) || builtin eval "builtin set -- $(\builtin compgen -A signal -X '*JUNK*' -S ' \')"$'\n'
    for __ack_word; do
        if ! __ack_name_signal "$__ack_word"; then
            __ack_status=1
        elif ! __ack_is_shared "$__ack_signal"; then
            builtin trap -p -- "$__ack_word"
        elif [[ ${__ack_traps[$__ack_signal]+set} ]]; then
            __ack_word=${__ack_traps[$__ack_signal]//\'/\'\\\'\'}
            [[ $__ack_signal == @(EXIT|ERR|DEBUG|RETURN) ]] || __ack_signal=SIG$__ack_signal
            builtin printf "trap -- '%s' %s\n" "$__ack_word" "$__ack_signal"
        fi
    done
    builtin return "$__ack_status"
}

# A subshell lists its parent's traps, until it sets one of its own.
__ack_forget_parents_traps() {
    [[ ${__ack_traps[owner]-} != "$BASHPID" ]] || builtin return 0
    for __ack_signal in "${!__ack_traps[@]}"; do
        [[ ! ${__ack_traps[$__ack_signal]} || ($__ack_signal == ERR && -o errtrace) ||
            ($__ack_signal == @(DEBUG|RETURN) && -o functrace) ]] || builtin unset "__ack_traps[$__ack_signal]"
    done
    __ack_traps[owner]=$BASHPID
}

# Sets the trap __ack_signal to $1.
# shellcheck disable=SC2004 # The array is associative.
__ack_set_trap() {
    builtin local "__ack_action=$1"
    if ! __ack_is_shared "$__ack_signal"; then
        builtin trap -- "$1" "$__ack_signal"
        builtin return
    fi
    __ack_traps[$__ack_signal]=$1
    [[ $1 != - ]] || { builtin unset "__ack_traps[$__ack_signal]" && __ack_action=''; }
    if __ack_is_shell; then
        __ack_arm_traps "$__ack_signal"
        [[ $__ack_signal != ERR ]] || __ack_scope_error_trap "$1"
    elif [[ $__ack_signal == @(DEBUG|RETURN) ]]; then
        __ack_arm_guarded "$__ack_signal" "$__ack_action"
    elif [[ $__ack_signal == ERR ]]; then
        builtin trap -- "$__ack_action" ERR
    else
        builtin trap -- "$1" "$__ack_signal"
    fi
}

# Without -E, a function that removes the ERR trap does so only until it returns.
__ack_scope_error_trap() {
    builtin local __ack_callers
    builtin printf -v __ack_callers %s "${FUNCNAME[@]:4}"
    if [[ -o errtrace || $__ack_callers == *(source) ]]; then
        __ack_traps[outer]=${__ack_traps[ERR]-}
    elif [[ $1 == - && ${__ack_traps[outer]-} ]]; then
        __ack_traps[ERR]=${__ack_traps[outer]}
        __ack_arm_error "case \${FUNCNAME-} in ${FUNCNAME[4]@Q}) ;; *) ${__ack_traps[ERR]}"$'\nesac'
    fi
}

__ack_trap() {
    builtin local __ack_signal __ack_word __ack_status=0
    builtin declare -gA __ack_traps
    ! __ack_is_shell || __ack_recall
    if [[ ${1--p} == -p || $#$1 == 1-- ]]; then
        builtin set -- "${@:2}"
        [[ ${1-} != -- ]] || builtin shift
        __ack_print_traps "$@" || __ack_status=1
        __ack_hide_library
        builtin return "$__ack_status"
    elif [[ $1 == -- ]]; then
        builtin shift
    elif [[ $1 == -?* ]]; then
        builtin trap "$@"
        builtin return
    fi
    # A signal that stands alone, or a number that comes first, means a reset.
    if [[ $# == 1 || $1 == +([0-9]) ]] && __ack_name_signal "$1" 2>/dev/null; then
        builtin set -- - "$@"
    elif (($# == 1)); then
        builtin trap -- "$1"
        builtin return
    fi
    __ack_is_shell || __ack_forget_parents_traps
    for __ack_word in "${@:2}"; do
        __ack_name_signal "$__ack_word" && __ack_set_trap "$1" || __ack_status=1
    done
    ! __ack_is_shell || __ack_seal
    __ack_hide_library
    builtin return "$__ack_status"
}
