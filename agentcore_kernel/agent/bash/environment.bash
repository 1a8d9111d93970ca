# Prints the commands that give a bash the variables and the folder of the agent's process.
# They leave a report in __ack_agent, which holds no value, and they fail if nothing was taken.

refuse() {
    printf '__ack_agent=%q; \\builtin false\n' "$1"
    exit
}

# Sets `sockets` to the inodes of those that listen on port $1, each between brackets.
find_sockets() {
    local port address state inode
    printf -v port %04X "$1"
    sockets=''
    while read -r _ address _ state _ _ _ _ _ inode _; do
        [[ $state != 0A || $address != *:$port ]] || sockets+="[$inode]"
    done < <(cat /proc/net/tcp /proc/net/tcp6)
}

# Sets `pid` to the oldest process that has one of them. Its workers and children have it too.
find_server() {
    local line holder stat oldest=''
    while read -r line; do
        if [[ $line =~ ^/proc/([0-9]+)/fd/:$ ]]; then
            holder=${BASH_REMATCH[1]}
        elif [[ $line == *socket:\[* && $sockets == *"${line##*socket:}"* ]]; then
            stat=$(<"/proc/$holder/stat") || continue
            read -ra stat <<<"${stat##*) }"
            if [[ ! $oldest ]] || ((stat[19] < oldest || (stat[19] == oldest && holder < pid))); then
                oldest=${stat[19]} pid=$holder
            fi
        fi
    done < <(ls -ln /proc/[0-9]*/fd/)
}

# These describe a shell, or would take it over.
is_shells_own() {
    case $1 in
    _ | __ack_* | SHELL | SHELLOPTS | SHLVL | PWD | OLDPWD | TERM | LINES | COLUMNS | PS[0-4] | PROMPT_COMMAND) ;;
    IFS | TMOUT | HISTFILE | HISTCMD | POSIXLY_CORRECT | FUNCNEST | FUNCNAME | GROUPS | DIRSTACK | PIPESTATUS) ;;
    RANDOM | SRANDOM | SECONDS | EPOCHSECONDS | EPOCHREALTIME | LINENO | OPTIND | BASH | BASHOPTS | BASHPID) ;;
    *) [[ $1 == BASH_@(ALIASES|ARG[CV]|ARGV0|CMDS|COMMAND|COMPAT|LINENO|REMATCH|SOURCE|SUBSHELL|VERSI*|XTRACEFD) ]] ;;
    esac
}

# $1 is a pid, or empty. The rest are the ports to try.
describe() {
    local LC_ALL=C pid=$1 port='' sockets='' entries entry name
    shift
    [[ $pid ]] || for port; do
        find_sockets "$port"
        [[ ! $sockets ]] || break
    done
    [[ $pid || $sockets ]] || refuse "agent:unheard:$(IFS=, && echo "$*")"
    [[ $pid ]] || find_server
    [[ $pid ]] || refuse "agent:hidden:$port"
    [[ -e /proc/$pid ]] || refuse "agent:gone:$pid"
    mapfile -td '' entries <"/proc/$pid/environ" || refuse "agent:unreadable:$pid"
    { cd -P "/proc/$pid/cwd" && [[ . -ef $PWD ]]; } || refuse "agent:folder:$pid"
    printf '__ack_agent=agent:folder:%d; \\builtin cd -- %q && { __ack_agent=agent:found:%d:%s:\n' \
        "$pid" "$PWD" "$pid" "$port"
    for entry in "${entries[@]}"; do
        name=${entry%%=*}
        if [[ $entry != *=* ]] || is_shells_own "$name"; then
            continue
        elif [[ $name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]]; then
            # An old attribute, such as integer, would evaluate the text.
            printf '\\builtin unset -n %s; \\builtin unset -v %s && \\builtin export %q || __ack_agent+=-; ' \
                "$name" "$name" "$entry"
        else
            name=${name//[^A-Za-z0-9_.-]/?}
            printf '__ack_agent+=-; '
        fi
        printf '__ack_agent+=%q,\n' "$name"
    done
    printf '}\n'
} 2>/dev/null
