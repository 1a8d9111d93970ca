import json
from pathlib import Path

import pytest

from agentcore_kernel import UsageError
from agentcore_kernel.account.targets import CLI_STATE, TOOLKIT_CONFIG, everywhere, resolve
from agentcore_kernel.emulator.behaviour import ACCOUNT, Refusal

SHOP, TWIN, HELPER = (
    f"{ACCOUNT}:{name}" for name in ("runtime/shop-1", "harness/shop-2", "harness/helper-3")
)


@pytest.fixture(autouse=True)
def account(service):
    service.behaviour.targets = [SHOP, f"{ACCOUNT}:runtime/harness_helper-4", TWIN, HELPER]
    service.behaviour.page_size = 1


def listed():
    return [target.arn.text for target in everywhere(None, None).targets]


def test_all_pages_are_listed_without_backing_runtimes():
    assert listed() == [SHOP, TWIN, HELPER]


def test_permission_for_one_kind_lists_that_kind(service):
    service.behaviour.unlistable = ["runtime"]
    assert listed() == [TWIN, HELPER]
    assert "ListAgentRuntimes" in str(everywhere(None, None).problems[0])


def test_a_name_or_an_id_finds_its_target():
    assert resolve("helper", None, None).text == HELPER
    assert resolve("shop-1", None, None).text == SHOP


@pytest.mark.parametrize(("name", "problem"), [("shop", "ambiguous"), ("nope", "No target")])
def test_a_doubtful_name_lists_the_candidates(name, problem):
    with pytest.raises(UsageError, match=f"(?s){problem}.*{SHOP}.*{TWIN}"):
        resolve(name, None, None)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            CLI_STATE,
            json.dumps({"targets": {"t": {"resources": {"harnesses": {"shop": {"harnessArn": TWIN}}}}}}),
        ),
        (TOOLKIT_CONFIG, f"agents:\r\n  shop:\r\n    bedrock_agentcore:\r\n      agent_arn: {TWIN} \r\n"),
    ],
)
def test_project_files_come_first_even_from_a_subfolder(monkeypatch, name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8-sig")
    Path("sub").mkdir()
    monkeypatch.chdir("sub")
    assert resolve("shop", None, None).text == TWIN


def test_a_broken_project_file_is_named():
    Path(TOOLKIT_CONFIG).write_text("agents: [")
    with pytest.raises(UsageError, match=f"{TOOLKIT_CONFIG} can't be read"):
        resolve("nope", None, None)


def test_a_runtime_that_is_really_named_like_a_backing_one_is_listed(service):
    service.behaviour.targets = [own := f"{ACCOUNT}:runtime/harness_tests-5"]
    assert listed() == [own]


def test_an_expired_token_is_not_taken_for_a_missing_permission(monkeypatch):
    def refuse(*_):
        raise Refusal("expired")

    monkeypatch.setattr("agentcore_kernel.emulator.routes.authenticate", refuse)
    assert "Log in again" in str(everywhere(None, None).problems[0])
