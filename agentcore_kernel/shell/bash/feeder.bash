# The feeder: a bash of its own, from which the shell takes its commands, one line again and again.
# So stray input at the terminal is inert, a cell runs at top level, and whatever aborts a cell
# lands on the next copy of the line.
#
# No cell's state can reach the feeder, so it also judges the shell. Each line must report that it
# reached the gate or a piece. A shell that takes lines and reports nothing is repaired, or else ended.
# `shell` is its process number. For `nesting`, see settings.bash.
# shellcheck disable=SC2016

# It has no quotes: if Ctrl-C tears the line, its rest must not swallow the lines after it.
__ack_spell_line() {
    local load="\\__ack_load $1; $nesting; __ack_feeder[0]=$1"
    local await='__ack_ended[0]=$? __ack_arguments[0]=${1+${@@Q}}; '"$load"'; \__ack_wait'
    local run='\builtin source /dev/fd/45 0<&49 43<&57 44<&57'
    # A cell may have unset our functions. The signal's trap defines them again.
    local resume='__ack_ended[0]=$?; \builtin declare -F __ack_load >&2 || \builtin kill -s RTMAX '"$shell; $load"
    local end='\__ack_end && \builtin trap - DEBUG RETURN ERR'
    # Each `&&` keeps the ERR trap and `set -e` off our commands. `builtin` keeps them on for the cell's.
    line="{ { $await; } 2>/dev/null && \\__ack_begin && $run && { ((1)); } 2>/dev/null;"
    line+=" { $resume; $end; } 2>/dev/null; }"
    # This needs no keyword, no variable and no function within a function.
    repair="\\builtin trap - DEBUG RETURN ERR && \\__ack_load $1 && \\__ack_exec_bash \"\$(\\__ack_print_state)\""
}

__ack_say() {
    printf '\e]7770;%s;%s\a' "$token" "$1" >&47
}

__ack_give_up() {
    __ack_say 'stalled;end'
    kill -KILL "$shell"
}

# Keeps one line waiting in the pipe. Reports come on descriptor 3: "gate", a cell's ticket, "stalled", or
# "end" from a new bash.
__ack_feed() {
    local line repair report ticket='' unreported=0
    exec 3<> <(:)
    __ack_spell_line "/proc/$BASHPID"
    while [[ -e /proc/$shell/exe ]]; do
        if ! read -t 0 </dev/fd/1; then
            case $unreported in
            6) printf '%s\n' "$repair" ;;
            9) __ack_give_up ;;
            *) printf '%s\n' "$line" ;;
            esac && ((++unreported))
        fi
        [[ $ticket ]] || until_next_look=0.2
        # A `read` that times out may lose what it has taken, so each report has a dot to spare in front.
        read -rN 1 -t "$until_next_look" <&3
        if read -t 0 <&3 && read -r report <&3; then
            report=${report#.}
            [[ $report != stalled ]] || __ack_give_up
            [[ $report != end ]] || break
            [[ $report == "$ticket" ]] || __ack_forget_reader
            ticket=${report//[^0-9]/} unreported=0
        elif [[ $ticket ]]; then
            __ack_watch
        fi
    done
    [[ $report != end ]] || ((unreported <= 6)) || __ack_say 'stalled;repair'
}

# SIGWINCH doesn't wake `read`, so it is passed on as SIGCONT. We share the shell's process group, and
# see none while a program has the terminal.
__ack_be_feeder() {
    # The shell needs its library to the last.
    trap '' HUP INT QUIT PIPE TERM TSTP TTIN TTOU
    # The helper finds us by this name.
    printf ack%s "$token" >"/proc/$BASHPID/comm"
    cd / || return
    __ack_feed &
    set -- "$!"
    exec 42<> <(:) >&-
    trap __ack_lend_terminal USR1
    trap 'kill -CONT "$shell"' WINCH
    while kill -0 "$1"; do wait "$1"; done
}

# The helper can't open a terminal that is root's, so it sends its marks to descriptor 42.
__ack_lend_terminal() {
    local text
    while read -rt 0 <&42 && read -rt 1 text <&42; do
        printf %s "$text" >&47
    done
}
