# What the scripts share. Start reading here.
#
# A cell's way through them:
#   feeder.bash   gives bash the one line that it runs again and again
#   gate.bash     waits for a launch, which carries a cell
#   pieces.bash   makes a script of the cell's next piece. Most cells are one piece
#   cell.bash     gives the shell to that piece, and takes it back
#   endings.bash, interrupts.bash and revive.bash end a cell early and keep the shell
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
#   44  the environment for a terminal
#   45  a script that is about to be sourced
#   46  /dev/null
#   47  the terminal
#   48  the rest of the cell's text, which tells the helper that a cell runs. Else /dev/null, since
#       bash would save a descriptor there while `read` waits
#   49  the cell's input. It is also 0 while a piece runs, and then 45, 46 and 49 are closed
#
# Variables that a cell can't harm, because __ack_seal and __ack_recall keep a copy:
#   token, identity, journal   as in the marks
#   path, env, modes           the PATH, `env` program and terminal modes that we began with
#   ticket, ran                the newest ticket, and that of the last launch
#   open, guest                whether a person may type commands at the gate, and whether one has
#   line                       how many lines of the cell come before the text on 48
#   traps                      the user's handlers for the signals that we share. See traps.bash
# Others:
#   flags, prompts   the user's options and prompts, as they were when the last piece ended
#   arguments        the positional parameters before this piece, quoted
#   last             how a piece ended: the line to go on from or 0, then $?, $_ and PIPESTATUS
#   ended, forced    the status of the piece's `source`, and one that overrules it
#   environment      what is to go on descriptor 43 when the cell ends
#   result           the status for the idle mark
#   error            the status that set off the ERR trap
#   same             a table whose one key is the shell's settings as the piece began
#   watch            "exec" if the piece may run that. See exec.bash
#   jobs, tidying    see jobs.bash and interrupts.bash
#   quiet            above 0 while our code runs in a piece, which keeps the user's DEBUG trap off it
#
# While a piece runs, we assign only to array elements such as __ack_quiet[0], which `set -a` doesn't
# export. Users may shadow any name, so commands go through `builtin` or a remembered path.

# False in a subshell, and in another bash that was given our functions.
__ack_is_shell() {
    [[ ${__ack_identity-} == "$BASHPID":* ]]
}

# Runs a program from the PATH that the shell began with.
__ack_tool() {
    PATH=$__ack_path builtin command "$@"
}

__ack_mark() {
    builtin printf '\e]7770;%s;%s\a' "$__ack_token" "$1" >&47
}

# Wraps a line of text in marks. Each is one write, so a job's output can't land inside it.
__ack_frame() (
    builtin trap - DEBUG RETURN ERR
    LC_ALL=C IFS=''
    while builtin read -rN 960 __ack_piece || [[ $__ack_piece ]]; do
        builtin printf '\e]7770;%s;data;%s\a' "$__ack_token" "$__ack_piece"
    done >&47
    builtin exit 0
)

# The copy is a spare signal's trap, since `set` and `declare` neither save nor restore those.
__ack_seal() {
    builtin local __ack_name '__ack_copy=builtin unset __ack_traps; builtin declare -gA __ack_traps; __ack_traps=()'
    for __ack_name in token identity journal path env modes ticket ran open guest line; do
        __ack_name=__ack_$__ack_name
        __ack_copy+=" $__ack_name=${!__ack_name@Q}"
    done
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
