"""The sources of credentials that botocore asks over HTTP: STS, SSO, sign-in and a container's."""

import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

SESSION_TOKEN = "issued-session-token"


class Issuer(ThreadingHTTPServer):
    def __init__(self, keys):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.keys, self.lifetime, self.codes = keys, 3600, []
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def expiry(self):
        return datetime.now(UTC) + timedelta(seconds=self.lifetime)

    def credentials(self, token_name="SessionToken"):
        return {
            "AccessKeyId": self.keys.access_key,
            "SecretAccessKey": self.keys.secret_key,
            token_name: SESSION_TOKEN,
            "Expiration": self.expiry.isoformat(),
        }

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/federation/credentials"):
            role = self._camel() | {"expiration": int(self.server.expiry.timestamp() * 1000)}
            self._reply(json.dumps({"roleCredentials": role}))
        else:
            self._reply(json.dumps(self.server.credentials("Token")))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path.startswith("/v1/token"):
            renewed = {"tokenType": "aws_sigv4", "expiresIn": 900, "refreshToken": "next"}
            self._reply(json.dumps(renewed | {"accessToken": self._camel()}))
            return
        self.server.codes += parse_qs(body).get("TokenCode", [])
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in self.server.credentials().items())
        self._reply(f"<r><AssumeRoleResult><Credentials>{fields}</Credentials></AssumeRoleResult></r>")

    def log_message(self, *_):
        pass

    def _camel(self):
        return {name[0].lower() + name[1:]: value for name, value in self.server.credentials().items()}

    def _reply(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())
