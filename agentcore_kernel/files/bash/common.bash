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
    # A line of facts for each path. Any write changes it, and with stat even one that hides its time.
    describe=(ls -dln --full-time)
    ! has stat || describe=(stat -c '%A %h %u %g %s %y %i %z %n')
}

has() {
    local tool
    for tool; do
        type -P "$tool" >/dev/null || return
    done
}

exists() {
    [[ -e $1 || -L $1 ]]
}

fail() {
    printf '%s: %s\n' "$1" "$2" >&2
    exit 1
}

# Sets `size` from the line of facts $1.
take_size() {
    [[ $1 =~ ^([^ ]+ +){4}([0-9]+) ]] && size=${BASH_REMATCH[2]}
}

end_part() {
    printf 'B=%s\0' "$boundary"
}

print_part() {
    printf '%sB=%s\0' "$1" "$boundary"
}

print_words() {
    printf '%s\0' "$@" "B=$boundary"
}

# Sets `abilities` to the tools that this VM lacks, and its umask. Trying dd costs a fork, so it needs $1.
find_abilities() {
    local tool
    abilities=''
    for tool in chmod gzip ln mv readlink sha256sum stat; do
        has "$tool" || abilities+="$tool "
    done
    [[ ! $1 ]] || dd iflag=fullblock status=none </dev/null 2>/dev/null || abilities+='dd '
    abilities+=$__ack_umask
}

# Runs a command that prints a reply. gzip's checksum also shows that it arrived whole.
reply() {
    if has gzip; then
        printf z && "$@" | gzip -1
    else
        printf p && "$@"
    fi
}

# Runs the command that follows for the items of array $1, as many at a time as surely fit, or `batch_size`.
in_batches() {
    local -n items=$1
    local start status=0 count=${batch_size:-400}
    for ((start = 0; start < ${#items[@]}; start += count)); do
        "${@:2}" "${items[@]:start:count}" || status=$?
    done
    return "$status"
}

# A part for each file. One cat does for them all, since its environment is just what ends a part.
print_files() {
    local file arguments=()
    for file; do
        arguments+=("$file" /proc/self/environ)
    done
    env -i "B=$boundary" "$(type -P cat)" "${arguments[@]}"
}

# Sets `target` to where link $1 leads, and a newline.
read_link() {
    if has readlink; then
        target=$(readlink "$1" && echo .)
    else
        target=$(ls -dln "$1" && echo .) && target=${target#*" $1 -> "}
    fi && target=${target%.}
}

remove_if_empty() {
    local inside=("$1"/*)
    ((!${#inside[@]})) && if has rmdir; then rmdir "$1"; else rm -r "$1"; fi
}
