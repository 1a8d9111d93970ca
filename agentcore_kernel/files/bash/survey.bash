# The chore that looks at the VM's side of a synced folder. sync/vm_side.py reads the reply.

# Three parts: our own folder on this VM, a word that no other VM has, and the backups there.
# With $1, the folder and the word are made if they are missing.
print_state() {
    local state folder word='' boot=''
    for folder in "${__ack_home%/}/.agentcore_kernel" "/tmp/.agentcore_kernel/$EUID"; do
        [[ ! $1 || -d $folder ]] || (umask 0 && mkdir -p "${folder%/*}/" && mkdir -m 700 "$folder") 2>/dev/null
        [[ -O $folder && ! -L $folder ]] && state=$folder && break
    done
    if [[ $state ]]; then
        [[ ! $1 || -s $state/id ]] || echo "$boundary" >>"$state/id"
        read -r word <"$state/id"
        # The home folder may be on a mount that outlives the VM.
        read -r boot </proc/sys/kernel/random/boot_id
    fi 2>/dev/null
    print_part "$state"
    print_part "${word:+$word $boot}"
    if [[ $state ]]; then print_words "$state"/backups/*; else end_part; fi
}

# Enters folder $1 and prints its real path. If it is missing, prints the path that it would have, and fails.
enter_root() {
    local present=$1
    until exists "${present:-/}"; do present=${present%/*}; done
    cd -P "${present:-/}" || exit
    print_words "$PWD" "${1:${#present}}"
    [[ $present == "$1" ]]
}

# Runs the command $1 for the files $2... Anything else there counts as empty.
for_files() {
    local path real=()
    for path in "${@:2}"; do
        [[ -f $path && -r $path ]] || path=/dev/null
        real+=("$path")
    done
    in_batches real "$1"
}

# All are worked out before any is read. A digest's end is enough, and spares the reply a round trip.
print_digests() {
    local digests
    digests=$(for_files sha256sum "$@" | if has cut; then cut -b 49-71; else cat; fi)
    print_part "$digests"
}

print_rule_file() {
    local text=''
    [[ ! -f $3 || -L $3 ]] || IFS='' read -rd '' -n 1000000 text <"$3"
    printf '%s\0' "$1" "$2" "$text"
}

# For each rule of git's in the folders $2...: its kind, its folder and its text. With $1, git is asked too.
print_rules() {
    local folder path
    has git || set -- '' "${@:2}"
    for folder in "${@:2}"; do
        [[ ! -f $folder.gitignore ]] || print_rule_file shared "$folder" "$folder.gitignore"
        [[ -e $folder.git ]] || continue
        print_rule_file private "$folder" "$folder.git/info/exclude"
        [[ $1 ]] || continue
        while IFS='' read -rd '' path; do
            printf '%s\0' tracked "$folder" "$path"
        done < <(git -C "$folder" -c safe.directory='*' -c core.fsmonitor=false ls-files -zci --exclude-standard)
    done 2>/dev/null
    end_part
}

# Looks at folder $1. Stdin names `folders` to list, `unknown` ones to go into as far as is cheap, and the
# `wanted` files, whose digests are sent, or without sha256sum the files. $2 is for print_state, $3 for git.
survey() {
    local path real=() above=() pruned=.git may_skip=yes most half
    read_lists
    find_abilities && print_part "$abilities"
    print_state "$2"
    enter_root "$1" || return 0
    # Two at once, since this takes longest.
    half=$((${#wanted[@]} / 2))
    ! has sha256sum || exec 4< <(print_digests "${wanted[@]:0:half}") 5< <(print_digests "${wanted[@]:half}")
    ! has stat || describe=(stat -c '%A %s %Y %n')
    for path in "${folders[@]}"; do
        [[ -L ${path%/} ]] || real+=("$path")
    done
    walk 1 "${real[@]}"
    most=$((${#found[@]} + 5000))
    walk -1 "${unknown[@]}"
    print_found
    print_words "${listed[@]}"
    print_words "${closed[@]}"
    path=${PWD%/}
    while [[ $path && ! -e $path/.git ]]; do
        path=${path%/*} above+=("$path/")
    done
    print_rules "$3" "${above[@]}" "${listed[@]}"
    if has sha256sum; then cat /dev/fd/4 /dev/fd/5; else for_files print_files "${wanted[@]}"; fi
}
