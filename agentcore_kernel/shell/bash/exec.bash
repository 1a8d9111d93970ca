# Typed bare, `exec bash` would leave a shell that knows nothing of us, so we do it instead.
# shellcheck disable=SC2016

# Sets the DEBUG trap to the user's handler $1. In a piece that may run `exec`, we watch for it too.
__ack_arm_watched_debug() {
    builtin local '__ack_ours=case $BASH_COMMAND in exec\ *)
        \__ack_load "" "$_" && \__ack_watch_exec "$_" && \builtin : ;; esac'
    __ack_arm_guarded DEBUG "$1${__ack_watch:+$'\n'"{ $__ack_ours; } 2>/dev/null"}"
}

__ack_watch_exec() {
    builtin local __ack_startup "__ack_words=${BASH_COMMAND//[\"\'\{\}]/}"
    __ack_is_shell && [[ $__ack_words =~ ^exec(\ -l)?\ ([^ ]+)(\ -[il]+|\ --login|\ --norc|\ --noprofile)*$ ]] ||
        builtin return 0
    builtin set -- "${BASH_REMATCH[2]}"
    [[ $1 != \$+([[:word:]]) ]] || builtin eval "builtin set -- \"\${${1#?}-}\""
    [[ ${1##*/} == ?(-)bash ]] || builtin return 0
    case $__ack_words in
    *--no*) __ack_startup='' ;;
    *\ -*l*) __ack_startup=login ;;
    *) __ack_startup=rc ;;
    esac
    __ack_forced[0]=0
    __ack_end
    __ack_flags='' __ack_posix='' __ack_prompts='' __ack_traps=()
    __ack_exec_bash "$(
        __ack_print_state __ack_
        \builtin echo 'shopt -u extglob; shopt -s expand_aliases'
        __ack_print_startup "$__ack_startup"
    )"
}

__ack_print_startup() {
    case $1 in
    rc) builtin echo 'source /etc/bash.bashrc; source ~/.bashrc' ;;
    login)
        builtin echo 'source /etc/profile'
        builtin echo 'for __ack_file in ~/.bash_profile ~/.bash_login ~/.profile; do
            if [[ -r $__ack_file ]]; then source "$__ack_file"; break; fi; done'
        ;;
    esac
}
