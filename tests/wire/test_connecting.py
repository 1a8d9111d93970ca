"""Getting in, being refused, and staying within the service's limits."""

import logging
import os
from pathlib import Path

import pytest

from agentcore_kernel import LinkError, Shell, UsageError, stop_session
from agentcore_kernel.emulator.behaviour import HARNESS_ARN, LOCAL_ARN, REFUSALS
from support import eventually, hurried, noise, works

ENDPOINT = "AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"


@pytest.mark.parametrize("arn", [LOCAL_ARN, HARNESS_ARN, LOCAL_ARN.replace("aws:", "aws-cn:", 1)])
@pytest.mark.parametrize("auth", ["sigv4", "presigned", "bearer"])
def test_each_kind_of_auth_opens_each_kind_of_target(service, arn, auth):
    service.behaviour.targets = [arn]
    os.environ["AWS_SESSION_TOKEN"] = "a+b/c="
    assert works(target=arn, auth=auth, bearer_token=service.keys.token, qualifier="DEFAULT")
    assert not service.emulator.vms


def test_a_token_too_long_for_a_subprotocol_goes_in_a_header(service):
    service.keys.token = "t" * 4000
    assert works(bearer_token=service.keys.token)


def test_a_token_file_is_read_as_people_save_it_and_again_on_each_connection(service):
    Path("token").write_bytes(f'\ufeff "Bearer {service.keys.token}"\r\n'.encode())
    with Shell(bearer_token_file="token") as shell:
        shell.run("kept=yes")
        service.keys.token = "renewed"
        Path("token").write_text("renewed")
        service.cut()
        assert shell.run("echo $kept").output == "yes\n"


def test_a_profile_works_again_after_a_new_login(service):
    def log_in(secret):
        Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]).write_text(
            f"[work]\naws_access_key_id={service.keys.access_key}\naws_secret_access_key={secret}\n"
        )

    log_in("stale")
    with Shell(profile="work") as shell:
        with pytest.raises(LinkError, match="Access denied"):
            shell.run("true")
        log_in(service.keys.secret_key)
        assert shell.run("echo in").output == "in\n"


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ("invalid", "READY"),
        ("unauthorized", "fresh one"),
        ("quota", "Service Quotas"),
        ("denied", "bedrock-agentcore:InvokeAgentRuntimeCommandShell"),
        ("expired", "Log in again"),
        ("skewed", "clock is wrong.*Signature expired"),
        ("wrong-auth", "JWT authorizer.*method mismatch"),
        ("unknown", LOCAL_ARN),
        ("bad-shell-id", "Choose another"),
        ("runtime-full", "10 shells"),
        ("harness-full", "10 shells"),
    ],
)
def test_a_refusal_gives_the_fix_and_the_request_id_without_hammering(service, refusal, advice):
    service.behaviour.refuse = [refusal] * 9
    with pytest.raises(LinkError, match=f"{advice}.*request id"):
        works()
    assert len(service.emulator.upgrades) == (2 if refusal == "unauthorized" else 1)


def test_a_refused_token_points_to_the_inbound_authorizer(service):
    service.behaviour.refuse = ["denied"]
    with pytest.raises(LinkError, match="inbound authorizer"):
        works(bearer_token=service.keys.token)


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ("denied", "StopRuntimeSession"),
        ("expired", "Log in again"),
        ("skewed", "clock"),
        ("wrong-auth", "JWT"),
        ("invalid", "refused as invalid"),
    ],
)
def test_a_refused_stop_gives_its_own_fix(service, refusal, advice):
    service.behaviour.refuse_stops = refusal
    with pytest.raises(LinkError, match=f"not stopped.*{advice}.*{REFUSALS[refusal][2]}"):
        stop_session("s" * 33)


def test_no_capacity_is_not_taken_for_the_limit_of_shells(service):
    service.behaviour.refuse = ["no-capacity"] * 9
    with pytest.raises(LinkError, match=r"no capacity.*Insufficient capacity"):
        works()


def test_passing_refusals_are_retried(service):
    service.behaviour.refuse = ["conflict", "unreachable", "throttled", "internal"]
    assert works()


def test_a_shell_that_cannot_start_is_not_tried_for_ever(service):
    service.behaviour.bash = "/no/such/bash"
    with pytest.raises(LinkError, match="image has bash"):
        works()


@pytest.mark.parametrize(
    ("variables", "error", "advice"),
    [
        ({"AGENTCORE_TARGET": ""}, UsageError, "%agentcore connect"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, LinkError, "No AWS credentials"),
        ({"AWS_PROFILE": "missing"}, UsageError, "list-profiles"),
        ({ENDPOINT: "http://example.invalid"}, UsageError, "loopback only"),
        ({ENDPOINT: "http://127.0.0.1:9"}, LinkError, "can't be reached"),
        ({"AGENTCORE_BEARER_TOKEN_FILE": "missing"}, UsageError, "can't be read"),
        ({"AGENTCORE_BEARER_TOKEN": "two words"}, UsageError, "one bearer token"),
        ({"AGENTCORE_SESSION_ID": "short"}, UsageError, "33 to 256"),
        ({"AGENTCORE_SHELL_ID": "a/b"}, UsageError, "shell id"),
        ({"AGENTCORE_AUTH": "magic"}, UsageError, "sigv4, presigned or bearer"),
        ({"AGENTCORE_TARGET": LOCAL_ARN.replace("us-east-1", "x.invalid/")}, UsageError, "not an AWS region"),
    ],
)
def test_a_bad_setting_names_its_cause(service, variables, error, advice):
    os.environ.update(variables)
    with pytest.raises(error, match=advice):
        works()


def test_settings_may_have_stray_quotes_and_spaces(service):
    os.environ.update(
        AGENTCORE_TARGET=f'\ufeff "{LOCAL_ARN}"\r', AGENTCORE_SHELL_ID="", AGENTCORE_AUTH="SigV4 "
    )
    assert works()


def test_credentials_stay_out_of_debug_logs(service, caplog):
    os.environ["AWS_SESSION_TOKEN"] = "session-token-value"
    with caplog.at_level(logging.DEBUG):
        assert works()
        assert works(bearer_token=service.keys.token)
    for secret in ("session-token-value", service.keys.secret_key, service.keys.token):
        assert secret not in caplog.text


def test_a_large_cell_stays_within_the_strictest_limits(service, shell):
    # On a busy machine the emulator reads frames in bunches, so the rate has room for half a second's.
    service.behaviour.max_frame, service.behaviour.frame_rate = 32_000, 350
    assert shell.run(f"# {noise(10_000_000)}\necho in").output == "in\n"
    assert not service.emulator.complaints


def test_the_platforms_diagnostics_are_notices(service, shell):
    service.behaviour.banner = "Storage is mounting"
    result = shell.run("echo in")
    assert (result.output, result.notices) == ("in\n", ("Storage is mounting",))


def test_heartbeats_keep_a_quiet_link(service):
    service.behaviour.quiet_limit = 6
    with hurried(Shell(), heartbeat=3, silence=3) as shell:
        shell.run("sleep 7")
    assert service.emulator.upgrades.count(shell.shell_id) == 1


def test_a_silent_link_is_noticed(service):
    with hurried(Shell(), heartbeat=1, silence=1) as shell:
        shell.run("kept=yes")
        service.cut("silence")
        assert shell.run("echo $kept").output == "yes\n"


def test_the_link_is_renewed_before_its_time_is_up(service):
    with hurried(Shell(), ready=0.1, renew_when_idle=0.5) as shell:
        shell.run("kept=yes")
        eventually(lambda: service.emulator.upgrades.count(shell.shell_id) >= 3)
        result = shell.run("echo $kept")
    assert (result.output, result.notices) == ("yes\n", ())
