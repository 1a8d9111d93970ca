# The journal: a copy of all that the terminal shows, in numbered segments of which the newest
# 16 are kept. Offset 0 follows the origin mark's line. The helper's questions.bash reads it.

# Whether `split` passes a byte on before its input ends. Some hold a block back, as older uutils does.
__ack_split_keeps_up() (
    exec 42<> <(\builtin :)
    { builtin printf x && builtin read -rt 3 <&42; } |
        __ack_tool "SHELL=$BASH" BASH_ENV= split -b 4M --filter='read -rN1 && echo >&42'
    [[ ${PIPESTATUS[0]}${PIPESTATUS[1]} == 00 ]]
)

__ack_tools_work() {
    builtin type -P script split grep >/dev/null || builtin return
    __ack_split_keeps_up || builtin return
    __ack_tool "SHELL=$BASH" script -qefc 'exit 7' /dev/null </dev/null >/dev/null
    (($? == 7))
}

# Prints an empty line if the image's own tools will do, or else the Python that can run stand_ins.py.
# scripts.py defines __ack_spell_stand_ins, which sets __ack_script to that file's code.
__ack_choose_tools() {
    builtin type -P tail head >/dev/null || builtin return
    __ack_tools_work && builtin echo && builtin return
    # The one on the PATH may be a wrapper, which prints a line or changes the environment.
    __ack_python=$(__ack_tool python3 -ISc 'import os, sys; os.write(3, os.fsencode(sys.executable))' \
        </dev/null 3>&1 >/dev/null) || builtin return
    __ack_spell_stand_ins
    __ack_tool "$__ack_python" -ISc "$__ack_script" trial </dev/null && builtin printf '%s\n' "$__ack_python"
}

# A shell that was killed outright leaves its journal behind.
__ack_sweep_journals() {
    builtin local __ack_folder __ack_owner
    for __ack_folder in "$1".*.*; do
        __ack_owner=${__ack_folder%.*}
        if [[ -O $__ack_folder && ! -e /proc/${__ack_owner##*.} ]]; then
            __ack_tool rm -rf -- "$__ack_folder"
        fi
    done
}

# Never stops reading, whatever happens to the disk: `script` would end the shell.
__ack_write_journal() {
    builtin trap '' HUP INT QUIT TERM
    builtin umask 077
    builtin cd / || builtin return
    # So it doesn't push the command aside at every write, and takes more at a time.
    __ack_tool chrt -b -p 0 "$BASHPID" </dev/null 2>&1
    while builtin read -r && [[ $REPLY != *"$__ack_token;origin"$'\a'* ]]; do builtin :; done
    # shellcheck disable=SC2016
    __ack_tool "SHELL=$BASH" BASH_ENV= "${__ack_stand_in[@]}" split -b 4M -d -a 9 --filter='
        mkdir -p "${FILE%/*}"
        segments=("${FILE%/*}"/*)
        ((${#segments[@]} < 16)) || rm -f "${segments[0]}"
        [[ -O ${FILE%/*} ]] && cat >"$FILE" || cat >/dev/null' - "$__ack_journal/"
    __ack_tool cat >/dev/null
    __ack_tool rm -rf -- "$__ack_journal"
}

# `script` ignores a hang-up, and would keep the shell and its command running unseen.
__ack_pass_on_hang_up() {
    while [[ -t 1 ]]; do
        builtin kill -0 $$ && __ack_tool sleep 1 || builtin return
    done
    builtin kill -KILL $$
}

# Replaces this shell with a copy of it under `script`, or returns if that can't be done.
__ack_enter_journal() {
    builtin local "__ack_temp=${TMPDIR:-/tmp}" __ack_namespace __ack_state
    [[ $__ack_temp == /+([[:alnum:]_./-]) ]] || __ack_temp=/tmp
    # Trying the tools takes as long as printing our state, so they go side by side.
    command exec 43< <(__ack_choose_tools) || builtin return
    # Containers may share the folder, and a process number means something only in its own.
    __ack_namespace=$(__ack_tool ls -iL /proc/self/ns/pid)
    __ack_temp+=/agentcore-kernel-${__ack_namespace//[^0-9]/}
    __ack_sweep_journals "$__ack_temp"
    __ack_state=$(__ack_journal=$__ack_temp.$$.$__ack_token && __ack_print_state)
    builtin wait $!
    builtin local __ack_python __ack_script __ack_stand_in
    IFS= builtin read -r __ack_python <&43 && __ack_tool mkdir -m 700 "$__ack_temp.$$.$__ack_token" || builtin return
    __ack_spell_stand_ins
    [[ ! $__ack_python ]] || __ack_stand_in=("$__ack_python" -ISc "$__ack_script")
    __ack_journal=$__ack_temp.$$.$__ack_token
    # These are orphaned: with a second child, `script` loses the exit code, or spins for ever.
    command exec 43> >(
        __ack_write_journal >/dev/null 45<&- <&0 &
        __ack_pass_on_hang_up </dev/null 45<&- &
    )
    builtin wait $!
    __ack_exec_bash "$__ack_state" "SHELL=$BASH" "${__ack_stand_in[@]}" script -qefc \
        "printf '\\033]7770;$__ack_token;origin\\a\\n'; exec \"\$BASH\" --norc --noediting -i 43>&-" \
        /dev/fd/43 2>&1
}
