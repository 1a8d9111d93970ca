# The shell's directory and exported variables, for others on the VM to start from.
# Processes start beside a running cell, so the helper finds them at any time: on descriptor 43, or 58.

# Also recalls our variables. The two share one fork.
__ack_note_environment() {
    __ack_environment=$(\builtin trap -p RTMAX-1; \__ack_print_environment)
    builtin set -- "${__ack_environment%%$'\n'*}" "$__ack_environment"
    [[ $1 != trap* ]] || { __ack_recall "$1" && __ack_environment=${2:${#1}+1}; }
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

# Prints the number of a process that holds the directory and exported variables on its descriptor 44,
# for a terminal to source. In the shell itself, every program would inherit them.
__ack_share_environment() (
    exec 44<<<"$(
        \builtin unset PAGER GIT_PAGER MANPAGER SYSTEMD_PAGER AWS_PAGER SHLVL PROMPT_COMMAND PS1
        \builtin printf 'cd -- %q\n' "$PWD"
        \builtin export -p
    )"
    builtin trap '' INT QUIT
    (exec -c "$__ack_env" "PATH=$__ack_path" sleep 400) </dev/null >/dev/null 2>&1 43<&- 47<&- &
    builtin printf %d "$!"
)
