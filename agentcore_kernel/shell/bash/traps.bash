# Traps. We need ERR and EXIT to keep the shell alive, so `trap` keeps the user's handlers in
# __ack_traps, and ours call them.

# shellcheck disable=SC2016,SC2064
__ack_arm_traps() {
    builtin local '__ack_users=\builtin eval -- "$__ack_handler";'
    [[ ${__ack_traps[ERR]-} ]] || __ack_users=''
    builtin trap '{ \__ack_before_error && \builtin :; } 2>/dev/null; '"$__ack_users"'
        { \__ack_after_error || \builtin return "$__ack_error"; } 2>/dev/null' ERR
    builtin trap '{ \__ack_on_exit "$?" "$BASH_COMMAND" "$@"; } 2>/dev/null' EXIT
    builtin trap -- "${__ack_traps[SIGCONT]--}" CONT
    __ack_arm_interrupts
}

__ack_arm_debug_trap() {
    builtin local __ack_action
    __ack_guard_action "${__ack_traps[DEBUG]--}"
    [[ $__ack_mode != ?x? ]] || __ack_action='{ \__ack_watch_exec; } 2>/dev/null; '$__ack_action
    builtin trap -- "$__ack_action" DEBUG
}

# Chooses the user's ERR handler where bash would run it, so that it fires once.
__ack_before_error() {
    __ack_error=$? __ack_handler=''
    if [[ $__ack_phase == cell && $BASHPID == "$$" && ! $__ack_unwinding ]]; then
        if ((${#BASH_SOURCE[@]} > 1)) && [[ $- == *e* || ${#BASH_SOURCE[@]} -le $__ack_error_depth ]]; then
            __ack_handler=${__ack_traps[ERR]-}
        fi
    fi
    builtin return "$__ack_error"
}

# Under `set -e`, fails so that the trap returns from the running function. Its caller then
# fails in turn, up to the cell itself, where errexit goes off before bash acts on it.
__ack_after_error() {
    [[ ($- == *e* || $__ack_unwinding) && $__ack_phase == cell && $BASHPID == "$$" ]] || builtin return 0
    __ack_unwinding=1
    ((${#BASH_SOURCE[@]} == 1)) || builtin return 1
    __ack_keep_flags
    __ack_forced=$__ack_error
}

# Sets __ack_signal to the name that `trap -p` prints.
__ack_name_signal() {
    __ack_signal=${1^^}
    __ack_signal=${__ack_signal#SIG}
    case $__ack_signal in
    0 | EXIT) __ack_signal=EXIT ;;
    ERR | DEBUG | RETURN) ;;
    *[^0-9]*) __ack_signal=SIG$__ack_signal ;;
    *) __ack_signal=SIG$(\builtin kill -l "$1" 2>/dev/null || builtin printf %s "$1") ;;
    esac
}

__ack_print_traps() {
    (($#)) || builtin set -- "${!__ack_traps[@]}"
    while (($#)); do
        __ack_name_signal "$1"
        if [[ ${__ack_traps[$__ack_signal]+set} ]]; then
            builtin printf 'trap -- %s %s\n' "${__ack_traps[$__ack_signal]@Q}" "$__ack_signal"
        fi
        builtin shift
    done
}

# Keeps a DEBUG or RETURN trap from firing in our functions. It is never removed outright,
# because returning from a function would bring it back.
__ack_guard_action() {
    # shellcheck disable=SC2016
    __ack_action='case ${FUNCNAME-} in trap | wait | __ack_*) ;; *) \builtin eval -- '${1@Q}' ;; esac'
    [[ $1 != - ]] || __ack_action='#'
}

# shellcheck disable=SC2004 # The array is associative.
__ack_set_trap() {
    __ack_name_signal "$2"
    builtin local "__ack_action=$1"
    case $__ack_signal in
    DEBUG | RETURN) __ack_guard_action "$1" ;;
    SIGINT)
        # Reset inside a cell, SIGINT would kill a bash older than 5.1.
        if [[ $1 == - && $BASHPID == "$$" && $BASH_VERSION == @(4|5.0)* ]]; then
            __ack_action='{ __ack_tidying=2; \__ack_abort 130; } 2>/dev/null'
        fi
        ;;
    esac
    if [[ $BASHPID != "$$" || $__ack_signal != @(ERR|EXIT|SIGURG) ]]; then
        builtin trap -- "$__ack_action" "$2" || builtin return
    fi
    __ack_traps[$__ack_signal]=$1
    [[ $1 != - ]] || builtin unset "__ack_traps[$__ack_signal]"
    if [[ $BASHPID == "$$" && $__ack_signal == ERR ]]; then
        __ack_error_depth=$((${#BASH_SOURCE[@]} - 1))
        __ack_arm_traps
    elif [[ $BASHPID == "$$" && $__ack_signal == SIGINT ]]; then
        __ack_arm_interrupts
    fi
}

trap() {
    { builtin local - __ack_signal __ack_each __ack_refused=0 && builtin set +eux; } 2>/dev/null
    case ${1--p} in
    -p)
        __ack_print_traps "${@:2}"
        builtin return
        ;;
    --) builtin shift ;;
    -?*)
        # shellcheck disable=SC2064
        builtin trap "$@"
        builtin return
        ;;
    esac
    (($# != 1)) || builtin set -- - "$1"
    for __ack_each in "${@:2}"; do
        __ack_set_trap "$1" "$__ack_each" || __ack_refused=1
    done
    builtin return "$__ack_refused"
}
