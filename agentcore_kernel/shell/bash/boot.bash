# Turns a shell at its prompt into one that runs cells.

# $1 is the token for marks. $2 is "journal" to keep one.
__ack_boot() {
    __ack_keep_options
    __ack_token=$1 __ack_path=$PATH __ack_env=$(\builtin type -P env) __ack_journal='' __ack_phase=between
    __ack_ticket=0 __ack_ran=0 __ack_kind=r __ack_result=0 __ack_last=(0 0 '') __ack_arguments='' __ack_line=0
    __ack_guest='' __ack_open='' __ack_prompts='' __ack_gzip=''
    ! builtin type -P gzip >/dev/null || __ack_gzip=z
    builtin declare -gA __ack_traps
    __ack_traps=()
    __ack_hide_prompts
    __ack_export_defaults
    [[ $2 != journal ]] || __ack_enter_journal
    __ack_start
} 2>/dev/null
