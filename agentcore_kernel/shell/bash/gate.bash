# The gate: where the shell waits between cells, reading launches with echo off.
#
# Bash takes its commands from a pipe that repeats one line (see __ack_serve), never from the
# terminal. So stray input is inert, a cell runs at top level, and whatever aborts a cell lands
# on the next copy of the line.
#
# Each idle mark carries a new ticket, and only a whole launch with the newest ticket runs.
# A client that sees a newer ticket than it used knows for good whether its launch ran.
#
# Descriptors: 46 is /dev/null, 47 the terminal, 48 the text of the running cell, and 49 its input.
# 45 holds text that is about to be sourced. Between cells 48 is /dev/null: left closed, it is where
# bash would save a descriptor while `read` waits, and the helper would take the gate for a cell.
# Users may shadow any name, so commands go through `builtin` or a remembered path.

__ack_mark() {
    builtin printf '\e]7770;%s;%s\a' "$__ack_token" "$1" >&47
}

# Wraps a line of text in marks. Each is one write, so a job's output can't land inside it.
__ack_frame() (
    builtin trap - DEBUG RETURN ERR
    LC_ALL=C IFS=''
    while builtin read -rN 960 __ack_piece || [[ $__ack_piece ]]; do
        builtin printf '\e]7770;%s;data;%s\a' "$__ack_token" "$__ack_piece"
    done >&47
    builtin exit 0
)

__ack_next_ticket() {
    __ack_ticket=$((__ack_ticket + 1))
    builtin printf -v __ack_idle_mark '\e]7770;%s;idle;%d;%d;%d;%s;%s;%s\a' "$__ack_token" \
        "$__ack_ticket" "$__ack_ran" "$__ack_result" "$__ack_identity" "$__ack_journal" \
        "${PWD//[[:cntrl:]]/?}"
}

# A resize is how a client asks "are you idle?" without typing anything. See __ack_feed.
__ack_on_poke() {
    if [[ $__ack_phase == gate ]]; then
        __ack_next_ticket
        builtin printf %s "$__ack_idle_mark" >&47
    fi
}

# By bash's own copy if possible: opened as /dev/tty, it is of no use to the helper.
__ack_reopen_terminal() {
    command exec 47<>/dev/fd/255 || command exec 47<>/dev/tty
}

# $1 is the status of the read that failed. Above 128, it was only a read-only TMOUT.
__ack_repair_terminal() {
    (($1 <= 128)) || builtin return
    __ack_reopen_terminal
    [[ -t 47 && $((++__ack_failed_reads)) -lt 50 ]] || __ack_leave
    __ack_tool stty sane <&47
}

# Reads until a launch arrives. Without -r, one `read` spans lines that end in a backslash.
__ack_read_launch() {
    builtin local LC_ALL=C IFS='' PS2='' TMOUT=0 __ack_line __ack_silent=-s __ack_failed_reads=0 __ack_size
    __ack_next_ticket
    builtin local "__ack_prompt=$__ack_idle_mark"
    if [[ $__ack_guest ]]; then
        __ack_silent='' __ack_prompt+='$ '
    fi
    while ((1)); do
        __ack_phase=gate
        # The mark is the prompt, because `read` shows that only once echo is off.
        # shellcheck disable=SC2162
        builtin read ${__ack_silent:+"-s"} -p "$__ack_prompt" __ack_line <&47 2>&47 || __ack_repair_terminal $?
        __ack_phase=between __ack_prompt=
        builtin printf -v __ack_size '#%s%09d%09d' "$__ack_token" "$__ack_ticket" "${#__ack_line}"
        if [[ ${__ack_line:0:31} == "$__ack_size" ]]; then
            __ack_mode=${__ack_line:31:3} __ack_size=$((10#${__ack_line:34:9})) __ack_guest='' __ack_open=''
            builtin printf -v __ack_code %b "${__ack_line:43:__ack_size}"
            __ack_data=${__ack_line:43+__ack_size}
            if ((__ack_size == 0)); then
                __ack_code=$(\builtin printf %s "$__ack_data" | __ack_tool base64 -d 2>&47) ||
                    __ack_code='\builtin false'
            fi
            builtin return
        elif [[ $__ack_open && $__ack_line == [^#]* ]]; then
            # A person has attached with another client.
            [[ $__ack_guest ]] || builtin printf '$ %s\n' "$__ack_line" >&47
            __ack_next_ticket
            __ack_mode=t-- __ack_code=$__ack_line __ack_data='' __ack_guest=1
            builtin return
        fi
    done
}

# Runs our own requests in place, and returns when there is a cell to run.
__ack_wait() {
    __ack_end
    # Aborted inside a trap, bash 5.1 and later believe for ever that it is still running.
    # Every bash does so for an INT trap.
    __ack_seen=$BASH_COMMAND
    [[ $__ack_seen == __ack_seen=* && $__ack_tidying == 0 ]] || __ack_revive
    # Only a new bash frees a prompt that was made read-only.
    [[ ! ${PS0-}${PS1-} && ${PROMPT_COMMAND-} == *__ack_end* ]] || __ack_revive
    builtin history -c
    builtin trap '\__ack_on_poke' CONT
    builtin trap - INT
    while ((1)); do
        __ack_read_launch
        __ack_ran=$__ack_ticket __ack_result=130
        builtin jobs
        __ack_mark "start;$__ack_ticket"
        [[ $__ack_mode == r?? ]] || builtin return 0
        builtin eval -- "$__ack_code" <&46 >&47 2>&47
        __ack_result=$? __ack_code='' __ack_data=''
    done
}

__ack_serve() {
    builtin local __ack_line
    # No quotes here: if Ctrl-C tears the line, its rest must not swallow the lines after it.
    __ack_line='{ \__ack_wait; } >/dev/null 2>&1; \__ack_begin && \builtin :; '
    __ack_line+='\builtin source /dev/fd/48 48<&45 <&49 45<&- 46<&- 49<&-; '
    __ack_line+='{ \__ack_end finished; \builtin trap - DEBUG RETURN; } >/dev/null 2>&1'
    __ack_phase=between
    __ack_quieten
    command exec 46</dev/null 0< <(__ack_feed "$__ack_line" 2>/dev/null 47>&- &)
}

# Repeats the line until the shell is gone. SIGWINCH doesn't wake `read`, so it is passed on as
# SIGCONT. We share the shell's process group, and see none while a program has the terminal.
__ack_feed() {
    builtin trap '' INT QUIT TSTP
    builtin unset IFS
    # The helper finds us by this name.
    builtin printf ack%s "$__ack_token" >|"/proc/$BASHPID/comm"
    while builtin printf '%s\n' "$1"; do builtin :; done &
    builtin trap 'builtin kill -CONT $$' WINCH
    while builtin kill -0 $!; do command wait $!; done
}
