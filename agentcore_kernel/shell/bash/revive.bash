# Starting bash again in the same process, with or without the old one's state.
# Some exits can't be stopped: `builtin exit`, or an expansion error under `set -e`.

# Prints a script that restores the variables and functions whose names start with $1.
__ack_print_definitions() {
    builtin local __ack_name __ack_names
    builtin echo 'builtin shopt -s extglob; builtin shopt -u expand_aliases'
    builtin mapfile -t __ack_names < <(\builtin compgen -v -- "$1")
    for __ack_name in "${__ack_names[@]}"; do
        case $__ack_name in
        BASH_XTRACEFD | BASH_ENV) ;;
        PS0 | PS1)
            builtin printf '%s=%q\n' "$__ack_name" "${!__ack_name}"
            builtin continue
            ;;
        BASH | BASH_* | BASHOPTS | BASHPID | SHELLOPTS | DIRSTACK | EPOCH* | EUID | UID | PPID | \
            FUNCNAME | GROUPS | HISTCMD | LINENO | PIPESTATUS | POSIXLY_CORRECT | \
            PROMPT_COMMAND | RANDOM | SRANDOM | _ | __ack_name*)
            builtin continue
            ;;
        esac
        builtin declare -p "$__ack_name"
    done
    builtin mapfile -t __ack_names < <(\builtin compgen -A function -- "$1")
    builtin declare -f "${__ack_names[@]}" exit logout trap wait display
}

__ack_print_state() {
    builtin local __ack_name
    __ack_print_definitions ''
    builtin declare -Fx
    builtin complete -p
    for ((__ack_name = ${#DIRSTACK[@]} - 1; __ack_name > 0; __ack_name--)); do
        builtin printf 'builtin pushd -n -- %q >/dev/null\n' "${DIRSTACK[__ack_name]}"
    done
    for __ack_name in "${!__ack_traps[@]}"; do
        [[ $__ack_name != SIG* ]] ||
            builtin printf 'builtin trap -- %q %s\n' "${__ack_traps[$__ack_name]}" "$__ack_name"
    done
    for __ack_name in "${!BASH_ALIASES[@]}"; do
        builtin printf 'builtin alias -- %q\n' "$__ack_name=${BASH_ALIASES[$__ack_name]}"
    done
    builtin echo "builtin set -- ${*@Q}"
    # One compound command, so that it is parsed before aliases come back on.
    builtin printf '{ %s\n%s\n}\n' "$(\builtin shopt -p)" "$(\builtin set +o)" |
        while builtin read -r; do
            case $REPLY in
            *' monitor' | *' compat'* | *' login_shell' | *' restricted_shell') ;;
            *) builtin echo "${REPLY/#s/builtin s}" ;;
            esac
        done
}

# Executes a command that leads to a new bash, which runs the script $1 before its first prompt.
__ack_hand_over() {
    __ack_hold "$1"$'\n''\__ack_start'
    command exec "$__ack_env" PROMPT_COMMAND='\builtin source /dev/fd/45 2>/dev/null' "${@:2}"
}

__ack_exec_bash() {
    # A bash that starts with SIGINT ignored passes that on to every command, for good.
    builtin trap - EXIT INT
    __ack_hand_over "$1" "$BASH" --norc --noediting -i <&47 >&47 2>&47 48<&-
}

__ack_revive() {
    # shellcheck disable=SC2016
    __ack_exec_bash "$(__ack_print_state "$@")"$'\n''PS0=$__ack_ps0 PS1=$__ack_ps1'
}

# Arguments: the status, the last command, and the positional parameters.
__ack_on_exit() {
    # A child that is killed just after its fork still has this trap.
    ((BASHPID == $$)) || builtin return 0
    # Status 0 without an exit command means a signal, which must not pass for success.
    [[ -t 47 && $__ack_phase != gate && ($1 != 0 || $2 == *exit*) ]] || __ack_leave
    __ack_keep_flags
    __ack_forced=$1
    __ack_end finished
    __ack_revive "${@:3}"
}

# Typed bare, `exec bash` would leave a shell that knows nothing of us, so we do it instead.
__ack_watch_exec() {
    builtin local __ack_startup
    if [[ $BASHPID == "$$" && ${BASH_COMMAND//[\"\'\{\}]/} == \
        exec?( -l)\ @(?(*([^ ])/)bash|\$SHELL|\$BASH|\$0)*( -+([il])| --login| --norc| --noprofile) ]]; then
        case $BASH_COMMAND in
        *--no*) __ack_startup='' ;;
        *\ -*l*) __ack_startup=login ;;
        *) __ack_startup=rc ;;
        esac
        __ack_end finished
        __ack_flags='' __ack_posix='' __ack_status=0 __ack_result=0 __ack_traps=()
        __ack_exec_bash "$(
            __ack_print_definitions __ack_
            \builtin echo 'shopt -u extglob; shopt -s expand_aliases'
            __ack_print_startup "$__ack_startup"
        )"
    fi
}

__ack_print_startup() {
    case $1 in
    rc) builtin echo 'source /etc/bash.bashrc; source ~/.bashrc' ;;
    login)
        builtin echo 'source /etc/profile'
        # shellcheck disable=SC2016
        builtin echo 'for __ack_file in ~/.bash_profile ~/.bash_login ~/.profile; do
            if [[ -r $__ack_file ]]; then source "$__ack_file"; break; fi; done'
        ;;
    esac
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
