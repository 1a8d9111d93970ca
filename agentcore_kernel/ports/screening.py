"""Keeps browsers away from a forward under any host that Jupyter may have too. No I/O.

Under such a host a browser would send the VM Jupyter's cookies, and would let the VM's page read and set
them. The VM can lead a browser there with a redirect. So such a request never goes on: we answer it with a
redirect to the forward's own name. Other programs' bytes pass unchanged.
"""

import re
from http import HTTPStatus

LONGEST_HEAD = 256 * 1024
_REQUEST = re.compile(rb"[A-Z-]{1,20} ([/*]\S*)(?:\Z| [HTP/0-9.]{0,8}\r?\Z| HTTP/1\.[01]\r?\n)")
_HEAD_END = re.compile(rb"\n\r?\n")
_HOST = re.compile(rb"(?im)^host: *(\S*?)(:[0-9]{1,5})? *\r?$")
_OF_BROWSER = re.compile(rb"(?im)^(?:user-agent: *mozilla/|sec-fetch-site:|cookie:.*(?:username-|jupyter))")
_HAS_MORE = re.compile(rb"(?im)^(?:content-length|transfer-encoding|upgrade):")
_TLS = b"\x16\x03"
# Every browser's hello offers HTTP, and asks for the certificate's status. OpenSSL's doesn't do the second.
_OF_BROWSERS_HELLO = (b"\x08http/1.1", b"\x00\x05\x00\x05\x01")


class TurnedAwayError(Exception):
    def __init__(self, answer: bytes) -> None:
        self.answer = answer


class BrowserHttpsError(Exception):
    """Its cookies can't be seen, and it can't be answered."""


def is_request(data: bytes) -> bool:
    return bool(_REQUEST.match(data))


def is_unfinished(opening: bytes) -> bool:
    """Whether more of a connection's first bytes must come before they can be judged."""
    if opening.startswith(_TLS):
        return len(opening) < 5 + int.from_bytes(opening[3:5])
    return is_request(opening) and not _HEAD_END.search(opening)


def may_be_other(unfinished: bytes) -> bool:
    """Whether it may be a whole message of another protocol. No network splits a browser's so early."""
    return len(unfinished) < 500 and b" HTTP" not in unfinished and not unfinished.startswith(_TLS)


def is_whole_request(data: bytes) -> bool:
    """Whether the next bytes begin another. Losing track does no harm: a browser keeps to one host."""
    head, *rest = _HEAD_END.split(data, 1)
    return is_request(data) and rest == [b""] and not _HAS_MORE.search(head)


def could_pass_for_a_response(opening: bytes) -> bool:
    """Of the VM's first bytes. A browser that had yet to ask would take them for the answer."""
    return b"http" in opening[:8].lower()


def response(status: HTTPStatus, text: str, *headers: str) -> bytes:
    body = f"{text}\n".encode()
    usual = "Content-Type: text/plain; charset=utf-8", f"Content-Length: {len(body)}", "Connection: close"
    lines = [f"HTTP/1.1 {status.value} {status.phrase}", *usual, "Cache-Control: no-store", *headers]
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + body


class Screen:
    def __init__(self, own_name: str, own_host: str) -> None:
        self._own_name, self._own_host = own_name, own_host

    def check_opening(self, opening: bytes, arrived_at: str) -> None:
        if len(opening) > LONGEST_HEAD and is_unfinished(opening):
            raise TurnedAwayError(response(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "Over 256 KB."))
        is_own = arrived_at == self._own_host or self._own_name.encode() in opening
        if opening.startswith(_TLS) and all(sign in opening for sign in _OF_BROWSERS_HELLO) and not is_own:
            raise BrowserHttpsError

    def check_request(self, data: bytes) -> None:
        if not (request := _REQUEST.match(data)):
            return
        head = _HEAD_END.split(data, 1)[0]
        host, port = found.groups(b"") if (found := _HOST.search(head)) else (b"", b"")
        if host.lower().decode("latin-1") not in (self._own_name, self._own_host) and _OF_BROWSER.search(
            head
        ):
            place = f"http://{self._own_name}{(port + request[1].lstrip(b'*')).decode('latin-1')}"
            raise TurnedAwayError(response(HTTPStatus.TEMPORARY_REDIRECT, place, f"Location: {place}"))
