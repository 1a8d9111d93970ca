# Starts the feeder. Runs in the first bash, and in each that takes over from an earlier one.

__ack_start() {
    builtin local __ack_stat
    exec 47<&0 45<&- 46</dev/null 48</dev/null 44</dev/null
    if [[ $__ack_phase == @(running|paused) ]]; then
        # The feeder has repaired the shell. The cell counts only if it got to its end.
        [[ ${__ack_last-} == 0 ]] || __ack_kind=x __ack_last=(0 1 '')
        __ack_forced=''
        __ack_end
    fi
    __ack_suspend_settings
    __ack_start_feeder
    builtin unset HISTFILE
    __ack_phase=between __ack_tidying=0 __ack_modes=$(__ack_tool stty -g <&47)
    # The start time tells this process from a later one with the same number.
    builtin mapfile -d ' ' -t __ack_stat <"/proc/$$/stat"
    __ack_identity=$$:${__ack_stat[21]-}
    __ack_renew_environment
    # The feeder's line sends this signal if a cell has unset our functions.
    builtin trap -- "$(\builtin declare -f __ack_load __ack_return exit logout trap wait display)" RTMAX
}

# The first bash is given __ack_library. Later ones take it from the old feeder, and end that.
# scripts.py defines __ack_spell_feeder, which sets __ack_script to the feeder's own code.
__ack_start_feeder() {
    builtin local __ack_lines __ack_lift __ack_script
    __ack_spell_nesting
    __ack_spell_feeder
    if [[ ${__ack_feeder-} ]]; then
        builtin mapfile -s 1 __ack_lines <"$__ack_feeder/environ"
        builtin printf -v __ack_library %s "${__ack_lines[@]}"
        __ack_report end
    fi
    builtin printf -v __ack_lines 'export PATH=%q; shell=%d token=%s nesting=%q\n%s\n__ack_be_feeder' \
        "$__ack_path" "$$" "$__ack_token" "$__ack_lift" "$__ack_script"
    # shellcheck disable=SC2016
    exec 0< <(
        \builtin trap '' HUP INT QUIT
        "$__ack_env" -i $'__ack_library=\n'"$__ack_library" "$BASH" -O extglob -c 'source /dev/fd/3' agentcore-feeder \
            3< <(\builtin printf %s "$__ack_lines") 2>/dev/null 43<&- &
    )
    builtin unset __ack_library
}
