# What a cell may change, and we need our way: options, prompts, builtins and the terminal.

__ack_reclaim_builtin() {
    __ack_works=()
    builtin printf -v '__ack_works[0]' 1
    if [[ ! ${__ack_works-} ]]; then
        # In POSIX mode `unset` wins over a function of that name.
        POSIXLY_CORRECT=1
        unset -f builtin enable
        unset POSIXLY_CORRECT
        enable builtin
        builtin shopt -s expand_aliases
    fi
    builtin enable : break command declare eval exec kill local mapfile printf read return set shift
    builtin enable source trap unset
    # Before bash 5.1, each `command exec` leaks the descriptors that it replaces.
    builtin unset -f command exec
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
        if [[ ${!__ack_name-} ]]; then
            __ack_prompts+="builtin printf -v '$__ack_name' %s ${!__ack_name@Q};"
            builtin printf -v "$__ack_name" ''
        fi
    done
}

__ack_suspend_settings() {
    builtin set +aCeEktTuvxH +o history +o emacs +o vi
    __ack_hide_prompts
}

__ack_restore_settings() {
    builtin eval "$__ack_prompts"
    __ack_prompts=''
    builtin local "__ack_wanted=$__ack_flags"
    # Without -E, a failure in a function under -e costs a revival, and with it the list of jobs.
    [[ $__ack_flags != *e* || ${__ack_traps[ERR]-} ]] || ! builtin jobs %% || __ack_wanted+=E
    __ack_phase=running
    # With a line editor, `bind` doesn't complain, and bash prints no prompt after an abort.
    builtin set -o emacs
    [[ ! $__ack_posix ]] || builtin set -o posix
    [[ ! $__ack_wanted ]] || builtin set "-$__ack_wanted"
}

# By bash's own copy if possible: opened as /dev/tty, the helper can't tell it from its own.
__ack_reopen_terminal() {
    exec 47<>/dev/fd/255 || [[ -t 47 ]] || exec 47<>/dev/tty
}

# Some modes would garble launches and marks. Opened anew, the terminal is no longer non-blocking.
__ack_restore_terminal() {
    __ack_reopen_terminal
    [[ ! $__ack_modes ]] || __ack_tool stty "$__ack_modes" <&47
}

__ack_renew_output() {
    [[ ! /dev/fd/1 -ef /dev/fd/47 ]] || exec >&47
    [[ ! /dev/fd/2 -ef /dev/fd/47 ]] || exec 2>&47
}
