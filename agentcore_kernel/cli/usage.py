"""What the parser shares with the commands."""

EXEC_USAGE = "Give the command after `--`, as in `agentcore-kernel exec my_agent -- ls -l`."
# As with ssh.
OWN_FAILURE = 255
KILLED_BY_SIGPIPE = 141
TRANSFERS = {
    "put": "LOCAL... REMOTE",
    "get": "REMOTE... LOCAL",
    "sync": "LOCAL REMOTE",
    "pull": "REMOTE LOCAL [PATH...]",
    "diff": "LOCAL REMOTE",
}
