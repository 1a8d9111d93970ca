"""Making and comparing trees of files."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

NAMES = [
    "plain",
    "-rf",
    "a b",
    "$(touch ran)",
    "q'\"\\",
    "new\nline",
    "é日本",
    ".hidden",
    "*",
    "~",
    "\udcff",
    "a -> b",
]


def make(root, files):
    for path, text in files.items():
        Path(root, path).parent.mkdir(parents=True, exist_ok=True)
        Path(root, path).write_text(text)


def contents(root):
    """The bytes of each file, and False for each folder."""
    return {
        str(path.relative_to(root)): path.is_file() and path.read_bytes() for path in Path(root).rglob("*")
    }


def facts(root):
    """Kinds, modes, bytes and links' targets."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            inside = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(root))] = (stat.filemode(path.lstat().st_mode), inside)
    return found


def fake_tool(service, name, script):
    """Comes first on the VM's PATH."""
    tool = service.home.parent / "bin" / name
    tool.unlink(missing_ok=True)
    tool.write_text(f"#!/bin/bash\n{script}\n")
    tool.chmod(0o755)


def before_tool(service, name, script, when="*"):
    """Runs the script once, just before the real tool first gets arguments that match the pattern."""
    flag = service.home.parent / f"ran-before-{name}"
    flag.unlink(missing_ok=True)
    once = f"if [[ $* == {when} && ! -e {flag} ]]; then : >{flag}; ( {script} ) </dev/null >/dev/null; fi"
    fake_tool(service, name, f'{once}\nexec {shutil.which(name)} "$@"')
    return flag


def texts(root):
    return {path: data.decode() for path, data in contents(root).items() if data is not False}


def git(folder, *words, **options):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *words]
    ran = subprocess.run(command, cwd=folder, capture_output=True, **options)
    assert not ran.returncode, ran.stderr
    return os.fsdecode(ran.stdout)
