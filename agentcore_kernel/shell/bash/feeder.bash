# The feeder: a pipe that repeats one line, from which bash takes its commands.
# So stray input at the terminal is inert, a cell runs at top level, and whatever aborts a cell
# lands on the next copy of the line.

# shellcheck disable=SC2016
__ack_serve() {
    # No quotes here: if Ctrl-C tears the line, its rest must not swallow the lines after it.
    # Each `&&` keeps the ERR trap and `set -e` off our commands. `builtin` keeps them on for the cell's.
    builtin local '__ack_command={
        { __ack_ended[0]=$? __ack_arguments[0]=${1+${@@Q}}; \__ack_wait; } >/dev/null 2>&1 &&
        \__ack_begin && \builtin source /dev/fd/45 <&49 && { ((1)); } 2>/dev/null;
        { __ack_ended[0]=$?; \builtin declare -F __ack_wait || \builtin kill -s RTMAX $$;
        \__ack_end && \builtin trap - DEBUG RETURN ERR; } >/dev/null 2>&1; }'
    # At this length, the blocks that bash reads and may drop hold whole lines.
    builtin printf -v __ack_command %-511s "${__ack_command//$'\n'/ }"
    # The line sends this signal if a cell has unset our functions.
    builtin trap -- "$(__ack_print_functions __ack_)" RTMAX
    exec 46</dev/null 48</dev/null 0< <(__ack_feed "$__ack_command" 2>/dev/null &)
}

# Repeats the line until the shell is gone. SIGWINCH doesn't wake `read`, so it is passed on as
# SIGCONT. We share the shell's process group, and see none while a program has the terminal.
__ack_feed() {
    builtin trap '' INT QUIT TSTP
    builtin unset IFS
    # The helper finds us by this name.
    builtin printf ack%s "$__ack_token" >|"/proc/$BASHPID/comm"
    while builtin printf '%s\n' "$1"; do builtin :; done 47>&- &
    builtin set -- "$!"
    exec 42<> <(\builtin :)
    builtin trap '\__ack_lend_terminal' USR1
    builtin trap 'builtin kill -CONT $$' WINCH
    while builtin kill -0 "$1"; do command wait "$1"; done
}

# The helper can't open a terminal that is root's, so it asks us on descriptor 42. We write any mark
# that it sends, and reply with the terminal's modes.
__ack_lend_terminal() {
    builtin local __ack_asker __ack_text
    while builtin read -rt 0 <&42 && IFS=' ' builtin read -rt 1 __ack_asker __ack_text <&42; do
        builtin printf %s "$__ack_text" >&47
        {
            [[ $__ack_text ]] || __ack_tool stty -a <&47
            builtin printf '\0'
        } >|"/proc/$__ack_asker/fd/42"
    done
}
