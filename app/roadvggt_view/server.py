"""A viser server that only its own page can drive, with no tunnel to the internet."""

import secrets
import socket
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from http import HTTPStatus
from http.cookies import SimpleCookie
from urllib.parse import parse_qs, urlsplit

import viser
from viser import _messages
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from roadvggt.core.errors import RoadError
from roadvggt.runtime.patches import viser_with_request_guard

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_Handler = Callable[[ServerConnection, Request], Response | None]


def _guarded(handler: _Handler, token: str | None) -> _Handler:
    cookie = f"roadvggt-{secrets.token_hex(4)}"  # cookies ignore ports, and two viewers may share a host

    def process(connection: ServerConnection, request: Request) -> Response | None:
        host, origin = (", ".join(request.headers.get_all(name)) for name in ("Host", "Origin"))
        if token is None:  # a foreign name that resolves to loopback would otherwise pass as its own origin
            allowed = urlsplit(f"//{host}").hostname in _LOOPBACK
        else:
            jar = SimpleCookie("; ".join(request.headers.get_all("Cookie")))
            offered = [
                *parse_qs(urlsplit(request.path).query).get("token", []),
                jar[cookie].value if cookie in jar else "",
            ]
            allowed = any(secrets.compare_digest(text.encode(), token.encode()) for text in offered)
        if not allowed or (origin and urlsplit(origin).netloc != host):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that roadvggt-view printed.\n")
        response = handler(connection, request)
        if response is not None:
            response.headers["X-Frame-Options"] = "DENY"
            if token is not None:
                response.headers["Set-Cookie"] = f"{cookie}={token}; HttpOnly; SameSite=Strict; Path=/"
        return response

    return process


def start_server(host: str, port: int) -> tuple[viser.ViserServer, str]:
    """The server and its URL. Beyond loopback the URL carries a token, without which nothing is served."""
    try:  # viser waits for ever on an address that it cannot bind
        socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise RoadError(f"--host {host}: cannot listen there ({error.strerror}).") from error
    if not 0 <= port <= 65535:
        raise RoadError(f"--port {port}: a port is a number from 0 to 65535.")
    token = None if host in _LOOPBACK else secrets.token_urlsafe(24)
    guard = partial(_guarded, token=token)
    with viser_with_request_guard(guard), redirect_stdout(None):  # its banner lacks the token
        server = viser.ViserServer(host=host, port=port, verbose=False)
    server._websock_server.unregister_handler(_messages.ShareUrlRequest)
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return server, f"http://{name}:{server.get_port()}/" + (f"?token={token}" if token else "")
