"""HTTP to Brink: connections that survive a fork or a pickle, and refusals as typed errors."""

import contextlib
import json
import os
import ssl
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import urllib3

from brink.batch import Parts
from brink.errors import BrinkError, Unreachable, error_class
from brink.problems import printable

FilePath = str | os.PathLike[str]
_Body = bytes | Parts | None

_NOT_MODIFIED = 304


def check_url(name: str, url: str) -> str:
    parts = urllib.parse.urlsplit(url.strip())
    if "@" in url:
        raise ValueError(f"{name} must hold no user name or password: pass token=, or set BRINK_TOKEN")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError(f"{name} must be an address such as http://127.0.0.1:8420, not {url!r}")
    return parts.geturl().rstrip("/")


class Transport:
    def __init__(self, token: str | None, timeout: float, ca_file: FilePath | None) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise ValueError("the token holds a character that is not printable ASCII")
        self.timeout = timeout
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._ca_file = ca_file and os.path.abspath(ca_file)
        if self._ca_file:
            try:
                ssl.create_default_context(cafile=self._ca_file)
            except OSError as error:
                raise ValueError(f"{self._ca_file} is not a file of PEM certificates: {error}") from error
        self._pools: dict[int, urllib3.PoolManager] = {}  # by process: a child must not share its parent's sockets

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pools": {}}

    def call(self, method: str, url: str, body: Any = None, timeout: float | None = None) -> Any:
        """Send a value as JSON, and return the answer's."""
        data = None if body is None else json.dumps(body, allow_nan=False, default=_plain).encode()
        return self.send(method, url, data, "application/json", timeout)

    def send(self, method: str, url: str, data: _Body, content_type: str, timeout: float | None = None) -> Any:
        headers = {"Content-Type": content_type} if data else {}
        if isinstance(data, list):
            headers["Content-Length"] = str(sum(map(len, data)))
        with _reaching(url):
            answer = self._open(method, url, data, headers, timeout)
        if answer.status == 204:
            return None
        try:
            return json.loads(answer.data)
        except ValueError:
            raise BrinkError(f"{url} did not answer with JSON: is that Brink?", "not_brink", answer.status) from None

    @contextlib.contextmanager
    def stream(self, url: str, headers: Mapping[str, str], timeout: float) -> Iterator[Iterator[bytes]]:
        """Open an endless answer, and give its lines as they arrive."""
        with _reaching(url):
            answer = self._open("GET", url, None, headers, timeout, preload_content=False)
            try:
                yield _lines(answer)
            finally:
                answer.close()

    def download(self, url: str, timeout: float) -> Iterator[bytes]:
        """Yield a long answer in pieces."""
        with _reaching(url):
            answer = self._open("GET", url, None, {}, timeout, preload_content=False)
            try:
                yield from answer.stream()
            finally:
                answer.close()

    def fetch(self, url: str, held: str | None) -> bytes | None:
        """Return a file, or None if it still has the ETag of the one that is held."""
        with _reaching(url):
            answer = self._open("GET", url, None, {"If-None-Match": f'"{held}"'} if held else {}, None)
        return None if answer.status == _NOT_MODIFIED else answer.data

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.clear()

    def _open(
        self, method: str, url: str, data: _Body, headers: Mapping[str, str], timeout: float | None, **more: Any
    ) -> urllib3.BaseHTTPResponse:
        if (pool := self._pools.get(os.getpid())) is None:
            pool = self._pools[os.getpid()] = urllib3.PoolManager(maxsize=16, ca_certs=self._ca_file or None)
        # Without retries there are no redirects either, so the token goes to this address alone.
        options: dict[str, Any] = {"timeout": timeout or self.timeout, "retries": False, "redirect": False} | more
        answer = pool.urlopen(method, url, body=data, headers={**self._headers, **headers}, **options)
        if answer.status >= 300 and not (answer.status == _NOT_MODIFIED and "If-None-Match" in headers):
            raise _refusal(url, answer)
        return answer


def _lines(answer: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    rest = b""
    while chunk := answer.read1(1 << 16):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines


@contextlib.contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except urllib3.exceptions.SSLError as error:
        message = f"no secure connection to {url}: {error}. For a private authority, pass ca_file= or set BRINK_CA_FILE"
        raise BrinkError(message, "tls") from error
    except urllib3.exceptions.HTTPError as error:
        cause = error.__cause__ or error
        message = f"no answer from {url} ({cause}): start `brink serve`, or set BRINK_URL to where it runs"
        raise Unreachable(message, "unreachable") from error


def _refusal(url: str, answer: urllib3.BaseHTTPResponse) -> BrinkError:
    delay = answer.headers.get("Retry-After", "")
    try:
        body = json.loads(answer.data)
        code, message = str(body["code"]), printable(str(body["message"]))
    except (ValueError, TypeError, KeyError):  # a proxy's page, say
        code, message = "not_brink", f"{url} answered with the status {answer.status} and no message from Brink"
    return error_class(answer.status)(message, code, answer.status, float(delay) if delay.isdecimal() else None)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")
