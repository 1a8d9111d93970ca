import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentcore_kernel import UsageError
from agentcore_kernel.account import sessions
from agentcore_kernel.base.private_files import state_folder
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.vm.destination import find_record


def session(name, at=None):
    return sessions.SessionRecord(
        "local", name, None, None, "sigv4", None, at or time.time(), at or time.time()
    )


def test_concurrent_writers_lose_nothing():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(sessions.remember, (session(str(number)) for number in range(40))))
    assert len(sessions.recorded()) == 40
    assert (state_folder() / "sessions.json").stat().st_mode & 0o077 == 0


def test_version_1_of_the_record_opens():
    now = time.time()
    fields = {"target": "local", "session_id": "a", "qualifier": None, "profile": None, "auth": "sigv4"}
    fields |= {"bearer_token_file": None, "started": now, "last_used": now}
    (state_folder() / "sessions.json").write_text(json.dumps({"version": 1, "sessions": [fields]}))
    assert sessions.recorded() == [session("a", now)]


def test_a_session_is_kept_for_the_longest_life_of_a_vm():
    for days in (13.9, 14.1):
        sessions.remember(session(str(days), time.time() - days * 24 * 3600))
    assert [record.session_id for record in sessions.recorded()] == ["13.9"]


def test_a_session_keeps_its_age_and_is_found_by_its_start():
    _, first = sessions.remember(session("abc", time.time() - 100))
    sessions.remember(session("abc"))
    sessions.remember(session("abd"))
    assert find_record(Settings.load(session_id="abc")).started == first.started
    with pytest.raises(UsageError, match="Several"):
        find_record(Settings.load(session_id="ab"))


@pytest.mark.parametrize(("text", "advice"), [('{"version": 3}', "Upgrade"), ('{"vers', "move it away")])
def test_a_record_that_cannot_be_read_is_left_alone(text, advice):
    (path := state_folder() / "sessions.json").write_text(text)
    with pytest.raises(UsageError, match=advice):
        sessions.remember(session("a"))
    assert path.read_text() == text
