# Which VM this is.

# Another VM has another. Those from one snapshot may share a boot id, but not the time of their boot.
__ack_print_fingerprint() {
    builtin local LC_ALL=C IFS=' ' __ack_id __ack_key __ack_booted
    builtin read -r __ack_id </proc/sys/kernel/random/boot_id
    while builtin read -r __ack_key __ack_booted && [[ $__ack_key != btime ]]; do :; done </proc/stat
    __ack_id+=$((__ack_booted / 16))${HOME-}$(command stat -c %i%.9W "${HOME-}" || :)
    builtin printf v%s "${__ack_id//[^[:alnum:]]/}"
} 2>/dev/null
