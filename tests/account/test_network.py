"""The shell's socket goes where botocore's clients go."""

import os
import ssl
from pathlib import Path

import botocore.session
import pytest
import trustme

from agentcore_kernel import AgentCoreError, LinkError, Shell
from agentcore_kernel.account.auth import Auth
from agentcore_kernel.account.aws import aws_session
from agentcore_kernel.account.targets import everywhere
from agentcore_kernel.emulator.behaviour import LOCAL_ARN
from agentcore_kernel.jupyter.kernel.old_kernelspecs import keep_bound_region
from agentcore_kernel.wire.address import Address, Arn
from support import works
from support.proxy import Relay

ENDPOINT = "AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"


@pytest.mark.parametrize("region", ["us-east-1", "cn-north-1", "us-gov-west-1"])
@pytest.mark.parametrize("config", ["", "use_fips_endpoint=true", "use_dualstack_endpoint=true"])
def test_the_host_is_botocores(region, config):
    del os.environ["AWS_ENDPOINT_URL"]
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(f"[default]\n{config}")
    client = botocore.session.Session().create_client("bedrock-agentcore", region)
    theirs = client.generate_presigned_url(
        "stop_runtime_session", {"agentRuntimeArn": LOCAL_ARN, "runtimeSessionId": "s" * 33}
    )
    ours = Auth("sigv4").upgrade(
        Address(Arn.parse(LOCAL_ARN.replace("us-east-1", region)), "s" * 33, "shell")
    )
    assert ours.url.split("/")[2] == theirs.split("/")[2]


def test_aws_region_is_honoured(service):
    os.environ["AWS_REGION"] = os.environ.pop("AWS_DEFAULT_REGION")
    assert everywhere(None, None).targets


def test_an_old_kernelspecs_region_wins_over_the_environments(tmp_path):
    folder = Path(os.environ["JUPYTER_DATA_DIR"], "kernels/bound")
    folder.mkdir(parents=True)
    (folder / "kernel.json").write_text(
        '{"argv": ["python", "-m", "agentcore_kernel.jupyter"], "env": {"AWS_DEFAULT_REGION": "eu-west-1"}}'
    )
    os.environ.update(AWS_DEFAULT_REGION="eu-west-1", AWS_REGION="us-east-1")
    keep_bound_region()
    with aws_session(None) as session:
        assert session.get_config_variable("region") == "eu-west-1"


@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"])
def test_tls_is_verified_and_the_ca_bundle_applies(service, variable):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    with Relay(service.endpoint, tls=context) as relay:
        os.environ[ENDPOINT] = relay.endpoint
        with pytest.raises(LinkError, match="AWS_CA_BUNDLE"):
            works(stop_on_close=False)
        os.environ[variable] = os.path.abspath("ca.pem")
        assert works()


@pytest.mark.parametrize("start", ["http://", "", "me:p%40ss@"])
@pytest.mark.floors
def test_a_proxy_applies(service, start):
    with Relay(service.endpoint, tunnel=True) as proxy:
        os.environ["https_proxy"] = proxy.endpoint.replace("http://", start)
        assert works(stop_on_close=False)
    assert proxy.tunnels == [service.endpoint.removeprefix("http://")]


@pytest.mark.parametrize(
    "proxy", ["http://me:hunter2@127.0.0.1:9", "ftp://me:hunter2@127.0.0.1:9/x", "me:hunter2#/@[x"]
)
def test_a_proxys_password_is_in_no_error(service, proxy):
    os.environ.update(https_proxy=proxy, http_proxy=proxy)
    with Shell(stop_on_close=False) as shell, pytest.raises(AgentCoreError) as caught:
        shell.run("true")
    assert "hunter2" not in str(caught.value)
