# What the scripts share. Start reading here.
#
# A cell's way through them:
#   feeder.bash      a process of its own, which gives bash one line again and again, and runs readers.bash
#   gate.bash        waits for a launch, which carries a cell
#   splitting.bash   finds where the cell's commands end
#   pieces.bash      makes a script of the cell's next piece. Most cells are one piece
#   cell.bash        gives the shell to that piece, and takes it back
#   endings.bash, interrupts.bash and revive.bash end a cell early and keep the shell
#
# A cell that may list functions sees only those of resident.bash, which load the others on demand.
# scripts.py says which script goes where.
#
# __ack_phase is one of:
#   gate      `read` waits for a launch
#   between   our code runs, and there is no cell
#   paused    our code runs, before or after a piece
#   running   a piece runs. Only now are the user's options and prompts in force
#
# Descriptors:
#   42  in the feeder, requests from the helper
#   43  the journal, until bash runs under `script`. Then the environment for processes
#   44  the rest of the cell's text
#   45  a script that is about to be sourced
#   46  /dev/null
#   47  the terminal
#   48  the terminal too, which tells the helper that a cell runs. Else /dev/null
#   49  the cell's input
#   57  /dev/null, with which `source` covers 43 and 44. Bash then keeps those on 58 and 59, where no
#       program inherits them. While a piece runs, its input is 0, and 43 to 46, 49 and 57 are closed
#
# Variables that a cell can't harm, because __ack_seal and __ack_recall keep a copy:
#   token, identity, journal   as in the marks
#   feeder                     its folder in /proc
#   path, env, modes           the PATH, `env` program and terminal modes that we began with
#   ticket, ran, kind          the newest ticket, that of the last launch, and what that was. See marks.py
#   open, guest                whether a person may type commands at the gate, and whether one has
#   line                       how many lines of the cell come before the text on 44
#   traps                      the user's handlers for the signals that we share. See traps.bash
# Others:
#   flags, prompts, nesting   the user's options, prompts and FUNCNEST, as the last piece left them
#   arguments                 the positional parameters before this piece, quoted
#   last                      how a piece ended: the line to go on from or 0, then $?, $_ and PIPESTATUS
#   ended, forced             the status of the piece's `source`, and one that overrules it
#   environment               what is to go on descriptor 43 when the cell ends
#   result                    the status for the idle mark
#   gzip                      "z" if a launch may be compressed
#   children, has_forked      see settings.bash
#   may_look                  whether the piece may list functions
#   error                     the status that set off the ERR trap
#   watch                     "exec" if the piece may run that. See exec.bash
#   same, quiet               see pieces.bash
#   jobs, listed, pids,       see jobs.bash
#   numbers
#   tidying                   see interrupts.bash
#
# Users may shadow any command, so ours go through `builtin` or a remembered path. They may make any
# variable read-only, so we assign only to our own, and depend on no value of IFS. While a piece runs, we
# assign only to array elements such as __ack_quiet[0], which `set -a` doesn't export.

# False in a subshell, and in another bash that was given our functions.
__ack_is_shell() {
    [[ ${__ack_identity-} == "${BASHPID-}":* ]]
}

# Runs a program from the PATH that the shell began with. Assignments may come before its name.
__ack_tool() {
    "$__ack_env" "PATH=$__ack_path" "$@"
}

__ack_mark() {
    builtin printf '\e]7770;%s;%s\a' "$__ack_token" "$1" >&47
}

# Wraps a line of text in marks. Each is one write, so a job's output can't land inside it.
__ack_frame() (
    builtin trap - DEBUG RETURN ERR
    builtin local LC_ALL=C TMOUT=0 2>/dev/null
    while builtin read -rN 960 __ack_piece || [[ $__ack_piece ]]; do
        builtin printf '\e]7770;%s;data;%s\a' "$__ack_token" "$__ack_piece"
    done >&47
    builtin exit 0
)

# The copy is a spare signal's trap, since `set` and `declare` neither save nor restore those.
__ack_seal() {
    builtin local __ack_name '__ack_copy=builtin unset __ack_traps; builtin declare -gA __ack_traps; __ack_traps=()'
    __ack_copy+=" __ack_token=$__ack_token __ack_identity=$__ack_identity __ack_journal=$__ack_journal"
    __ack_copy+=" __ack_feeder=$__ack_feeder __ack_path=${__ack_path@Q} __ack_env=${__ack_env@Q}"
    __ack_copy+=" __ack_modes=${__ack_modes@Q} __ack_ticket=$__ack_ticket __ack_ran=$__ack_ran __ack_kind=$__ack_kind"
    __ack_copy+=" __ack_open=$__ack_open __ack_guest=$__ack_guest __ack_line=$__ack_line"
    for __ack_name in "${!__ack_traps[@]}"; do
        __ack_copy+=" __ack_traps[$__ack_name]=${__ack_traps[$__ack_name]@Q}"
    done
    builtin trap -- "$__ack_copy" RTMAX-1
}

# $1 is what `trap -p` prints for the copy, if that is at hand.
__ack_recall() {
    builtin eval "builtin set -- ${1-$(\builtin trap -p RTMAX-1)}"
    builtin eval -- "${3-}"
}
