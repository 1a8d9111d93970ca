# What a new login tells: the environment that processes start from, and which VM this is.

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

# Another VM has another. Those from one snapshot may share a boot id, but not the time of their boot.
__ack_print_fingerprint() {
    builtin local LC_ALL=C IFS=' ' __ack_id __ack_key __ack_booted
    builtin read -r __ack_id </proc/sys/kernel/random/boot_id
    while builtin read -r __ack_key __ack_booted && [[ $__ack_key != btime ]]; do :; done </proc/stat
    __ack_id+=$((__ack_booted / 16))${HOME-}$(command stat -c %i%.9W "${HOME-}" || :)
    builtin printf v%s "${__ack_id//[^[:alnum:]]/}"
} 2>/dev/null
