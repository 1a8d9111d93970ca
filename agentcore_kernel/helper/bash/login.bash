# What a new login tells of the environment that processes start from.

__ack_export_defaults() {
    builtin local __ack_letter=$'\xc3\xa9' __ack_locale
    for __ack_locale in C.UTF-8 en_US.UTF-8; do
        ((${#__ack_letter} == 1)) || builtin export "LANG=$__ack_locale" ${LC_ALL:+"LC_ALL=$__ack_locale"}
    done
    builtin export PAGER=cat GIT_PAGER=cat MANPAGER=cat SYSTEMD_PAGER=cat AWS_PAGER=''
}

__ack_print_environment() {
    # A cell may have assigned to PWD, or given it an attribute.
    builtin declare -g +ilu PWD OLDPWD || builtin :
    builtin cd . || builtin :
    builtin printf '__ack_folder=%q HOME=%q; ' "$PWD" "${HOME-}"
    builtin umask -p
    builtin export -p
} 2>/dev/null
