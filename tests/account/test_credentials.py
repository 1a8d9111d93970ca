"""botocore's real providers, against sources on loopback."""

import getpass
import hashlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import botocore.session
import pytest
from botocore.utils import JSONFileCache
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from agentcore_kernel import LinkError, Shell, UsageError
from agentcore_kernel.account.targets import everywhere
from agentcore_kernel.emulator.behaviour import LOCAL_ARN, REFUSALS
from agentcore_kernel.vm.destination import Destination
from support import cli, eventually, program
from support.issuer import SESSION_TOKEN, Issuer

MFA = """role_arn=arn:aws:iam::000000000000:role/work
mfa_serial=arn:aws:iam::000000000000:mfa/device
source_profile=base
[profile base]
aws_access_key_id=base
aws_secret_access_key=base
"""


@pytest.fixture(autouse=True)
def issuer(service, tmp_path):
    with closing(Issuer(service.keys)) as issuer:
        del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
        os.environ.update(HOME=str(tmp_path), AWS_ENDPOINT_URL=issuer.endpoint)
        yield issuer


def use_profile(text):
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(f"[profile work]\n{text}")
    os.environ["AWS_PROFILE"] = "work"


def use_process(issuer):
    Path("keys").write_text(json.dumps(issuer.credentials() | {"Version": 1}))
    use_profile(f"credential_process=sh -c 'echo >>{Path.cwd()}/calls; cat {Path.cwd()}/keys'")


def use_container(issuer):
    os.environ["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{issuer.endpoint}/container"


def use_sso(issuer):
    start = "https://portal.invalid/start"
    use_profile(
        f"sso_start_url={start}\nsso_region=us-east-1\nsso_account_id=000000000000\nsso_role_name=work"
    )
    token = {"accessToken": "sso", "expiresAt": issuer.expiry.isoformat()}
    JSONFileCache(Path.home() / ".aws/sso/cache")[hashlib.sha1(start.encode()).hexdigest()] = token


def use_aws_login(issuer):
    user = "arn:aws:iam::000000000000:user/work"
    use_profile(f"login_session={user}")
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    old = dict.fromkeys(("accessKeyId", "secretAccessKey", "sessionToken", "accountId"), "old")
    JSONFileCache(Path.home() / ".aws/login/cache")[hashlib.sha256(user.encode()).hexdigest()] = {
        "accessToken": old | {"expiresAt": "2020-01-01T00:00:00Z"},
        "refreshToken": "refresh",
        "clientId": "client",
        "dpopKey": key.decode(),
    }


@pytest.mark.parametrize("log_in", [use_process, use_container, use_sso, use_aws_login])
@pytest.mark.floors
def test_each_source_opens_a_shell_and_stops_its_vm(service, issuer, monkeypatch, log_in):
    # botocore reads HOME for this one when it is imported.
    monkeypatch.setattr("botocore.credentials.SSOProvider._SSO_TOKEN_CACHE_DIR", ".aws/sso/cache")
    log_in(issuer)
    with Shell() as shell:
        assert shell.run("echo in").output == "in\n"
    assert not service.emulator.vms


def test_the_library_asks_for_a_code_once(service, issuer, monkeypatch):
    use_profile(MFA)
    monkeypatch.setattr(getpass, "getpass", lambda prompt: " 123 456\n")
    with Shell("local_harness") as shell:
        shell.run("kept=yes")
        service.cut()
        assert shell.run("echo $kept").output == "yes\n"
    assert (issuer.codes, service.emulator.vms) == (["123456"], {})


@pytest.mark.floors
def test_the_kernel_asks_once_in_a_masked_box(service, issuer, start_kernel):
    use_profile(MFA)
    kernel = start_kernel()
    assert "aws sts get-caller-identity" in kernel.run("true", allow_stdin=False).error
    reply = kernel.run("echo in", answers=["123456"])
    assert (reply.stdout, [prompt["password"] for prompt in reply.prompts]) == ("in\n", [True])
    service.cut()
    assert kernel.out("echo again") == "again\n"
    assert "local_harness" in kernel.out("%agentcore targets")
    assert "is stopped" in kernel.out("%agentcore stop")
    assert issuer.codes == ["123456"]
    assert not any(secret in str(kernel.heard) for secret in ("123456'", SESSION_TOKEN))


def test_the_code_is_asked_of_the_call_that_needs_it(service, monkeypatch):
    use_profile(MFA)
    del os.environ["AWS_PROFILE"]
    newer_is_waiting, find = threading.Event(), Destination.find
    askers = []
    monkeypatch.setattr(getpass, "getpass", lambda _: askers.append(threading.current_thread()) or "123456")
    monkeypatch.setattr(
        Destination, "find", lambda given, _: (not given.profile or newer_is_waiting.wait()) and find(given)
    )
    with (
        ThreadPoolExecutor(1) as pool,
        Shell(profile="work") as first,
        Shell(bearer_token=service.keys.token) as newer,
    ):
        thread = pool.submit(threading.current_thread).result()
        asking = pool.submit(first.exec, "true")
        eventually(first._client._finding.locked)
        next(running := newer.stream("echo on; sleep 600"))
        newer_is_waiting.set()
        assert (asking.result(30).exit_code, askers) == (0, [thread])
        running.close()


def test_the_watchdog_needs_no_code(service, issuer):
    use_profile(MFA)
    with program("import getpass; getpass.getpass = lambda _: '123456'; Shell().exec('true'); os._exit(0)"):
        pass
    eventually(lambda: not service.emulator.vms)
    assert (issuer.codes, service.emulator.vms_started) == (["123456"], 1)


def test_a_stop_that_needs_a_code_and_cannot_ask_says_so(service):
    use_profile(MFA)
    said = cli("stop", "s" * 33, "--target", LOCAL_ARN, exit_code=1)
    assert "aws sts get-caller-identity" in said
    assert "Traceback" not in said


def test_a_token_from_a_file_stays_out_of_a_refused_stop(service, monkeypatch, caplog):
    Path("token").write_text(token := service.keys.token)
    monkeypatch.setitem(REFUSALS, "invalid", (400, "ValidationException", f"Bad token {token}"))
    service.behaviour.refuse_stops = "invalid"
    with Shell(bearer_token_file="token") as shell:
        shell.run("true")
    assert "Bad token [hidden]" in caplog.text
    with (
        pytest.raises(UsageError, match="can't be read"),
        Shell(bearer_token_file="~nobody-at-all/t") as shell,
    ):
        shell.run("true")


def test_with_nobody_to_ask_the_aws_clis_cache_is_used(issuer):
    use_profile(MFA)
    assert "aws sts get-caller-identity" in str(everywhere(None, None).problems[0])
    session = botocore.session.Session()
    roles = session.get_component("credential_provider").get_provider("assume-role")
    roles.cache, roles._prompter = JSONFileCache(Path.home() / ".aws/cli/cache"), lambda _: "654321"
    session.get_credentials().get_frozen_credentials()
    assert everywhere(None, None).targets
    assert issuer.codes == ["654321"]


def test_a_source_that_fails_during_a_reconnect_is_tried_again(service, issuer):
    use_process(issuer)
    with Shell() as shell:
        output = shell.stream(f"echo a; until [[ -e {Path.cwd()}/keys.new ]]; do sleep 0.02; done; echo b")
        assert next(output) == "a\n"
        Path("keys").unlink()
        service.keys.secret_key = "rotated"
        service.cut()
        eventually(lambda: len(Path("calls").read_text()) > 3)
        use_process(issuer)
        Path("keys.new").touch()
        assert "".join(output) == "b\n"


def test_what_a_failed_source_says_holds_no_secret(issuer):
    use_profile("""credential_process=sh -c 'echo "no: SecretAccessKey=hunter2hunter2" >&2; exit 1'""")
    with Shell() as shell, pytest.raises(LinkError, match=r"no: SecretAccessKey=\[hidden\]"):
        shell.run("true")
