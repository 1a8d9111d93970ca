"""Prompts, with an app that only plays a reply back."""

import json
import os
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import boto3

from agentcore_kernel import Shell
from benchmarks.rig import ROUND_TRIP, emulator, medians, peak_growth, report, report_growth

EVENT = b'data: {"event": {"contentBlockDelta": {"delta": {"text": "word "}, "contentBlockIndex": 0}}}\n\n'


class Playback(BaseHTTPRequestHandler):
    def do_POST(self):
        count = int(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["prompt"])
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(count * len(EVENT)))
        self.end_headers()
        for start in range(0, count, 500):
            self.wfile.write(EVENT * min(500, count - start))

    def log_message(self, *_):
        pass


@contextmanager
def shell_with_app(*switches):
    with ThreadingHTTPServer(("127.0.0.1", 0), Playback) as app:
        threading.Thread(target=app.serve_forever, daemon=True).start()
        with (
            emulator("--agent-url", str(app.server_port), *switches) as service,
            mock.patch.dict(os.environ, service),
            Shell() as shell,
        ):
            shell.invoke("1")
            yield shell


def prompts():
    with shell_with_app() as shell:
        with peak_growth() as growth:
            assert len(shell.invoke("500000").text) == 2_500_000
        report_growth("Growth of peak memory over 500,000 events", growth())
        client = boto3.client("bedrock-agentcore")
        where = {"agentRuntimeArn": os.environ["AGENTCORE_TARGET"], "runtimeSessionId": str(uuid.uuid4())}

        def by_hand():
            body = client.invoke_agent_runtime(payload=b'{"prompt": "100000"}', **where)["response"]
            return [json.loads(line[6:]) for line in body.iter_lines() if line]

        report(
            "100,000 events, against boto3 and json.loads",
            *medians(3, lambda: shell.invoke("100000"), by_hand),
            3,
        )
    with shell_with_app("--latency", str(ROUND_TRIP)) as shell:
        report("A prompt, in round trips", *medians(15, lambda: shell.invoke("1")), ROUND_TRIP, 1.3)
        report("load_agent_env, in round trips", *medians(15, shell.load_agent_env), ROUND_TRIP, 1.5)
