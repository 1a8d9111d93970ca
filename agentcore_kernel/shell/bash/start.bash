# Turns a shell at its prompt into one that runs cells.

# $1 is the token for marks. $2 is "journal" to keep one.
__ack_boot() {
    __ack_keep_options
    __ack_token=$1 __ack_path=$PATH __ack_env=$(\builtin type -P env) __ack_journal='' __ack_phase=between
    __ack_ticket=0 __ack_ran=0 __ack_result=0 __ack_last=(0 0 '') __ack_arguments='' __ack_line=0
    __ack_guest='' __ack_open='' __ack_prompts=''
    builtin declare -gA __ack_traps
    __ack_traps=()
    __ack_hide_prompts
    __ack_export_defaults
    [[ $2 != journal ]] || __ack_enter_journal
    __ack_start
} 2>/dev/null

# Also runs in each bash that takes over from an earlier one.
__ack_start() {
    builtin local __ack_stat
    exec 47<&0 45<&-
    builtin unset HISTFILE
    __ack_suspend_settings
    __ack_tidying=0 __ack_modes=$(__ack_tool stty -g <&47)
    # The start time tells this process from a later one with the same number.
    IFS=' ' builtin read -ra __ack_stat <"/proc/$$/stat"
    __ack_identity=$$:${__ack_stat[21]-}
    __ack_renew_environment
    __ack_arm_exit
    __ack_serve
}
