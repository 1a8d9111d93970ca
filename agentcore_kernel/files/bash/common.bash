# What every chore has. conversation.py reads the reply: a letter for its packing, and then parts.
#
# Only base64, cat, env, ls, mkdir and rm are certain to exist. Paths are absolute, or else start with
# ././, which no name can hold. A failure is a line on stderr that ends as strerror would.

# $1 is the word that ends each part.
begin() {
    boundary=$1
    export LC_ALL=C TZ=UTC0
    shopt -s nullglob dotglob
    set -o pipefail
}

has() {
    local tool
    for tool; do
        type -P "$tool" >/dev/null || return
    done
}

fail() {
    printf '%s: %s\n' "$1" "$2" >&2
    exit 1
}

end_part() {
    printf 'B=%s\0' "$boundary"
}

# The first part of a reply: what this VM can do.
introduce() {
    local tool
    for tool in chmod gzip ln mv readlink sha256sum stat; do
        ! has "$tool" || printf '%s ' "$tool"
    done
    ! dd iflag=fullblock status=none </dev/null 2>/dev/null || printf 'dd '
    umask
    end_part
}

# Runs a command that prints a reply. gzip's checksum also shows that it arrived whole.
reply() {
    if has gzip; then
        printf z && "$@" | gzip -1
    else
        printf p && "$@"
    fi
}

# Runs the command that follows for the items of array $1, as many at a time as surely fit.
in_batches() {
    local -n items=$1
    local start status=0
    for ((start = 0; start < ${#items[@]}; start += 400)); do
        "${@:2}" "${items[@]:start:400}" || status=$?
    done
    return "$status"
}
