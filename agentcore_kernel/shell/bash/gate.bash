# The gate: where the shell waits between cells, reading launches with echo off.
#
# Each idle mark carries a new ticket, and only a whole launch with the newest ticket runs.
# A client that sees a newer ticket than it used knows for good whether its launch ran.

__ack_next_ticket() {
    __ack_ticket=$((__ack_ticket + 1))
    builtin printf -v __ack_idle_mark '\e]7770;%s;idle;%d;%d;%s;%d;%s;%s;%s\a' "$__ack_token" \
        "$__ack_ticket" "$__ack_ran" "$__ack_kind$__ack_gzip" "$__ack_result" "$__ack_identity" \
        "$__ack_journal" "${PWD//[[:cntrl:]]/?}"
}

# A resize is how a client asks "are you idle?" without typing anything. See __ack_be_feeder.
__ack_on_poke() {
    if [[ $__ack_phase == gate ]]; then
        __ack_next_ticket
        builtin printf %s "$__ack_idle_mark" >&47
    fi
}

# $1 is the status of the read that failed. Above 128, it was only a read-only TMOUT.
__ack_repair_terminal() {
    (($1 <= 128)) || builtin return
    __ack_reopen_terminal
    [[ -t 47 ]] || __ack_leave
    ((++__ack_failed_reads < 50)) || __ack_report stalled
    __ack_tool stty sane <&47
}

__ack_decode() {
    if [[ ${__ack_typed:32:1} == z ]]; then
        __ack_tool base64 -d | __ack_tool gzip -d
    else
        __ack_tool base64 -d
    fi
}

# Reads until a launch arrives. Without -r, one `read` spans lines that end in a backslash.
# A launch begins and ends with #, so no IFS takes anything from it.
__ack_read_launch() {
    builtin local LC_ALL=C TMOUT=0 __ack_typed __ack_silent=-s __ack_failed_reads=0 __ack_size
    __ack_next_ticket
    builtin local "__ack_prompt=$__ack_idle_mark"
    if [[ $__ack_guest ]]; then
        __ack_silent='' __ack_prompt+='$ '
    fi
    while builtin :; do
        __ack_phase=gate
        # The mark is the prompt, because `read` shows that only once echo is off.
        # shellcheck disable=SC2162
        builtin read ${__ack_silent:+"-s"} -p "$__ack_prompt" __ack_typed <&47 2>&47 || __ack_repair_terminal "$?"
        __ack_phase=between __ack_prompt=
        builtin printf -v __ack_size '#%s%09d%09d' "$__ack_token" "$__ack_ticket" "${#__ack_typed}"
        if [[ ${__ack_typed:0:31} == "$__ack_size" ]]; then
            __ack_mode=${__ack_typed:31:1} __ack_guest='' __ack_open=''
            if [[ ${__ack_typed:32:1} == e ]]; then
                builtin printf -v __ack_code %b "${__ack_typed:33:-1}"
            else
                __ack_code=$(\builtin printf %s "${__ack_typed:33:-1}" | __ack_decode 2>&47) ||
                    __ack_code='\builtin false'
            fi
            builtin return
        elif [[ $__ack_open && $__ack_typed == [^#]* ]]; then
            # A person has attached with another client.
            [[ $__ack_guest ]] || builtin printf '$ %s\n' "$__ack_typed" >&47
            __ack_next_ticket
            __ack_mode=g __ack_code=$__ack_typed __ack_guest=1
            builtin return
        fi
    done
}

# Runs our own requests in place, and returns when there is a piece to run.
__ack_wait() {
    __ack_end_if_aborted
    [[ $__ack_phase != paused ]] || builtin return 0
    __ack_revive_if_damaged
    builtin history -c
    # In a bash that we started through PROMPT_COMMAND, this stays empty until it is made anew.
    builtin unset PIPESTATUS
    __ack_arm_traps EXIT URG
    builtin trap '\__ack_on_poke' CONT
    builtin trap - INT
    __ack_count_children
    __ack_report gate
    while builtin :; do
        __ack_read_launch
        __ack_ran=$__ack_ticket __ack_kind=$__ack_mode
        # Once listed, a finished job is not announced.
        builtin jobs >&46
        __ack_mark "start;$__ack_ticket;$__ack_mode"
        [[ $__ack_mode == r ]] || builtin break
        __ack_result=130
        builtin eval -- "$__ack_code" <&46 >&47 2>&47
        __ack_result=$? __ack_code=''
    done
    __ack_open_cell
}
