# Starting bash again in the same process, with the old one's state.
# Some exits can't be stopped: `builtin exit`, or under `set -e` an expansion error or a failure
# in a function.

# Before bash 5.2, an EXIT trap still sees the local variables of the functions that were running.
__ack_drop_locals() {
    builtin local __ack_frame
    # The attribute does nothing but mark the global one.
    builtin declare -gt "$1"
    for __ack_frame in "${FUNCNAME[@]}"; do
        [[ -R $1 || ${!1@a} == *t* || ! ${!1+set} ]] || builtin unset -v "$1"
    done
    builtin declare -g +t "$1"
} 2>/dev/null

# Prints a script that restores the shell's state, or with $1 only the variables and functions that start so.
# It leaves out what would stall the new bash too. To repair a shell, it must call no function.
__ack_print_state() {
    builtin local __ack_name __ack_names __ack_text __ack_late
    builtin echo 'builtin shopt -s extglob; builtin shopt -u expand_aliases'
    builtin mapfile -t __ack_names < <(\builtin compgen -v -- "${1-}")
    for __ack_name in "${__ack_names[@]}"; do
        case $__ack_name in
        PS0 | PS1 | PS2)
            builtin echo "$__ack_name="
            builtin continue
            ;;
        BASH_XTRACEFD | BASH_ENV) ;;
        BASH | BASH_* | BASHOPTS | BASHPID | SHELLOPTS | DIRSTACK | EPOCH* | EUID | UID | PPID | FUNCNAME | \
            FUNCNEST | GROUPS | HISTCMD | LINENO | PIPESTATUS | POSIXLY_CORRECT | PROMPT_COMMAND | RANDOM | \
            SRANDOM | _ | __ack_name | __ack_names | __ack_text | __ack_late | __ack_may_look)
            builtin continue
            ;;
        __ack_*) ;;
        *) [[ $BASH_VERSION != @(4|5.[01])* || ${FUNCNAME[1]-} != __ack_on_exit ]] || __ack_drop_locals "$__ack_name" ;;
        esac
        __ack_late=${!__ack_name@a}
        if [[ -R $__ack_name || $__ack_late != *[ilur]* ]]; then
            builtin declare -p "$__ack_name"
        else
            # These attributes come after the value, which they would change or refuse.
            __ack_text=$(\builtin declare -p "$__ack_name")
            [[ $__ack_name != __ack_* ]] || __ack_late=${__ack_late//r/}
            builtin printf 'declare -g%s %s; declare -g%s %s\n' \
                "${__ack_late//[^aA]/}" "${__ack_text#declare * }" "$__ack_late" "$__ack_name"
        fi
    done
    [[ ${FUNCNEST-} != [1-9]* ]] || builtin echo "__ack_nesting=${FUNCNEST@Q}"
    builtin mapfile -t __ack_names < <(\builtin compgen -A function -- "${1-}")
    builtin declare -f "${__ack_names[@]}" exit logout trap wait display
    (($# == 0)) || builtin return
    [[ ${SHELLOPTS@a} != *x* ]] || builtin echo 'export SHELLOPTS'
    builtin declare -Fx
    builtin complete -p
    builtin mapfile -t __ack_names < <(\builtin compgen -A signal -X '*JUNK*')
    for __ack_name in "${__ack_names[@]}"; do
        [[ ${__ack_name#SIG} == @(EXIT|ERR|DEBUG|RETURN|INT|CHLD|CONT|URG|RTMAX?(-1)) ]] ||
            builtin trap -p "$__ack_name"
    done
    for ((__ack_name = ${#DIRSTACK[@]} - 1; __ack_name > 0; __ack_name--)); do
        builtin printf 'builtin pushd -n -- %q >/dev/null\n' "${DIRSTACK[__ack_name]}"
    done
    for __ack_name in "${!BASH_ALIASES[@]}"; do
        [[ ' { } [[ case esac ' == *" $__ack_name "* ]] ||
            builtin printf 'builtin alias -- %q\n' "$__ack_name=${BASH_ALIASES[$__ack_name]}"
    done
    builtin echo "builtin set -- $__ack_arguments"
    # One compound command, so that it is parsed before aliases come back on.
    builtin printf '{ %s\n%s\n}\n' "$(\builtin shopt -p)" "$(\builtin set +o)" |
        while builtin read -r __ack_name; do
            case $__ack_name in
            *' monitor' | *' compat'* | *' login_shell' | *' restricted_shell') ;;
            *) builtin echo "${__ack_name/#s/builtin s}" ;;
            esac
        done
}

# Executes a new bash, which runs the script $1 before its first prompt. Any further arguments are a command
# that leads to it. This too must call no function. For the two ways to hold a script, see __ack_hold.
__ack_exec_bash() {
    builtin local "__ack_script=builtin unset PROMPT_COMMAND; $1"$'\n''\__ack_start'
    # If the script fails, the new bash must not take its commands from the terminal.
    builtin local "__ack_check=${__ack_feeder:+[[ -p /dev/stdin ]] || echo .stalled >$__ack_feeder/fd/3}"
    builtin shift
    { exec 45<<<"$__ack_script"; } 2>/dev/null ||
        { exec 45< <(\builtin printf '%s\n' "$__ack_script" &) && builtin wait "$!"; }
    # A bash that starts with SIGINT ignored passes that on to every command, for good.
    builtin trap - EXIT INT
    __ack_script="PROMPT_COMMAND=\\builtin source /dev/fd/45 2>/dev/null; $__ack_check"
    if (($#)); then
        command exec "$__ack_env" "$__ack_script" "$@"
    else
        { command exec "$__ack_env" -u FUNCNEST -u FUNCNAME -u SHELLOPTS "$__ack_script" \
            "$BASH" --norc --noediting -i; } <&47 >&47 2>&47 48<&-
    fi
}

__ack_revive_if_damaged() {
    # Aborted inside a trap, bash 5.1 and later believe for ever that it is still running. Every bash does
    # so for an INT trap. And only a new bash frees a read-only variable, or mends one of its own.
    __ack_seen=("$BASH_COMMAND" "${LINENO-}")
    [[ ${__ack_seen[0]} == __ack_seen=* && $__ack_tidying == 0 && ${LINENO-} -gt ${__ack_seen[1]} ]] &&
        [[ ${BASHPID@a} != *[aAn]* && ${BASHPID-} == "$$" && ${#FUNCNAME[@]} == 2 && ${FUNCNEST-} != [1-9] ]] &&
        [[ ! ${PS0-}${PROMPT_COMMAND-} ]] || __ack_exec_bash "$(__ack_print_state)"
}

# shellcheck disable=SC2016
__ack_arm_exit() {
    builtin local __ack_lift
    __ack_spell_nesting
    # A child that is killed just after its fork still has this trap.
    builtin trap '{ __ack_ended[0]=$?; '"$__ack_lift"'
        ((BASHPID != $$)) || { \__ack_load '"$__ack_feeder"' && \__ack_on_exit "$BASH_COMMAND" "$@"; } && \builtin :
        } 2>/dev/null 2>&"$((++__ack_quiet[0], 2))"' EXIT
}

# Arguments: the last command, and the positional parameters.
__ack_on_exit() {
    # Status 0 without an exit command means a signal, which must not pass for success.
    [[ -t 47 && $__ack_phase != gate && ($__ack_ended != 0 || $1 == ?(* )?(\\)@(exit|logout)?( *)) ]] ||
        __ack_leave
    # Those of a function are not the shell's.
    ((${#FUNCNAME[@]} > 2)) || { builtin shift && __ack_arguments[0]=${1+${@@Q}}; }
    __ack_forced[0]=$__ack_ended
    __ack_end
    __ack_exec_bash "$(__ack_print_state)"
}

# The shell's real end: the user's EXIT trap runs now.
__ack_farewell() {
    builtin local "__ack_action=${__ack_traps[EXIT]-}"
    builtin unset '__ack_traps[EXIT]'
    [[ ! $__ack_journal ]] || __ack_tool rm -rf -- "$__ack_journal"
    (builtin eval -- "$__ack_action")
}

__ack_leave() {
    builtin trap - EXIT
    __ack_farewell
    builtin exit
}
