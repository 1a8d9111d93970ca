# The shell's directory and exported variables, for others on the VM to start from.
# Processes start beside a running cell, so the helper finds them on descriptor 43 at any time.

# Also recalls our variables. Forks are most of what a small cell costs, so the two share one.
__ack_note_environment() {
    builtin set -- "$(\builtin trap -p RTMAX-1; \__ack_print_environment)"
    builtin set -- "$1" "${1%%$'\n'__ack_folder=*}"
    __ack_recall "$2"
    __ack_environment=${1:${#2}+1}
}

__ack_publish_environment() {
    [[ ${__ack_environment-} ]] || builtin return 0
    __ack_hold "$__ack_environment"
    exec 43<&45 45<&-
    __ack_environment=''
}

__ack_renew_environment() {
    __ack_environment=$(\__ack_print_environment)
    __ack_publish_environment
}

# Holds the directory and exported variables on descriptor 44, for a terminal to source.
__ack_share_environment() {
    command exec 44<<<"$(
        \builtin unset PAGER GIT_PAGER MANPAGER SYSTEMD_PAGER AWS_PAGER SHLVL PROMPT_COMMAND PS1
        \builtin printf 'cd -- %q\n' "$PWD"
        \builtin export -p
    )"
}
