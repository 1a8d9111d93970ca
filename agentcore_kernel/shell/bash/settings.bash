# What a cell may change, and we need our way: options, prompts, builtins and the terminal.

__ack_reclaim_builtins() {
    builtin enable : break command continue exec exit jobs kill printf read shift source trap
    # Before bash 5.1, each `command exec` leaks the descriptors that it replaces.
    builtin unset -f command exec
}

# Sets __ack_lift to a command that lifts FUNCNEST. The limit may allow no function to do it.
__ack_spell_nesting() {
    # shellcheck disable=SC2016
    __ack_lift='[[ ${FUNCNEST-} != [1-9]* ]] || { __ack_nesting[0]=$FUNCNEST; \builtin printf -v FUNCNEST 0; }'
}

__ack_keep_options() {
    builtin set +t -- "${-//[^aCeEkTuvx]/}" "${SHELLOPTS}"
    builtin set +aCeEkTuvx +o posix
    __ack_flags=$1 __ack_posix=''
    [[ $2 != *posix* ]] || __ack_posix=1
}

# Adds each prompt that is set to __ack_prompts, and blanks it.
__ack_hide_prompts() {
    builtin local __ack_name __ack_names
    __ack_names=(PS0 PS1 PS2)
    for __ack_name in "${!PROMPT_COMMAND[@]}"; do
        if ((__ack_name)); then __ack_names+=("PROMPT_COMMAND[$__ack_name]"); else __ack_names+=(PROMPT_COMMAND); fi
    done
    for __ack_name in "${__ack_names[@]}"; do
        if [[ ${!__ack_name-} && ${!__ack_name@a} != *[ilur]* ]]; then
            __ack_prompts+="builtin printf -v '$__ack_name' %s ${!__ack_name@Q};"
            builtin printf -v "$__ack_name" ''
        fi
    done
}

__ack_suspend_settings() {
    builtin set +aCeEktTuvxH +o history
    __ack_hide_prompts
}

__ack_restore_settings() {
    builtin eval "$__ack_prompts"
    __ack_prompts=''
    builtin local "__ack_wanted=$__ack_flags"
    # Without -E, a failure in a function under -e costs a revival, and with it the list of jobs.
    [[ $__ack_flags != *e* || ${__ack_traps[ERR]-} ]] || ! builtin jobs %% || __ack_wanted+=E
    __ack_phase=running
    # With a line editor, `bind` doesn't complain, and bash prints no prompt, not even a read-only one.
    builtin set -o emacs
    [[ ! $__ack_posix ]] || builtin set -o posix
    [[ ! $__ack_wanted ]] || builtin set "-$__ack_wanted"
}

# By bash's own copy if possible: opened as /dev/tty, the helper can't tell it from its own.
__ack_reopen_terminal() {
    exec 47<>/dev/fd/255 || [[ -t 47 ]] || exec 47<>/dev/tty
}

# Sets __ack_children to something that changes whenever a child of ours starts in the background, or ends.
__ack_count_children() {
    builtin local __ack_stat
    builtin mapfile __ack_stat <"/proc/$$/stat"
    # The page faults of the children that have ended.
    __ack_children=${__ack_stat[-1]#*) * * * * * * * * }
    __ack_children=${__ack_children%% *}:${!:-}
}

# Only a program can change the terminal's modes, so a cell that ran none needs no `stty`.
__ack_note_forks() {
    builtin set -- "${__ack_children-}"
    __ack_count_children
    [[ $__ack_children == "$1" ]] || __ack_has_forked=1
}

# Some modes would garble launches and marks. Opened anew, the terminal is no longer non-blocking.
__ack_restore_terminal() {
    __ack_reopen_terminal
    [[ ! $__ack_modes || ! ${__ack_has_forked-1} ]] || __ack_tool stty "$__ack_modes" <&47
    __ack_has_forked=''
}

__ack_renew_output() {
    [[ ! /dev/fd/1 -ef /dev/fd/47 ]] || exec >&47
    [[ ! /dev/fd/2 -ef /dev/fd/47 ]] || exec 2>&47
}

# After `exec > >(tee log)`, the cell's last lines may still be on their way to the terminal.
__ack_await_logger() (
    builtin set +f
    for ((__ack_tries = 0; __ack_tries < 100; __ack_tries++)); do
        if builtin read -t 0 </dev/fd/1; then
            __ack_tool sleep 0.01 || builtin exit
            builtin continue
        fi
        for __ack_process in /proc/[0-9]*; do
            [[ ! $__ack_process/fd/0 -ef /dev/fd/1 || $(<"$__ack_process/stat") == *') S '* ]] || builtin continue 2
        done
        builtin exit
    done
)
