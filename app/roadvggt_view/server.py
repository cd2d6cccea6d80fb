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

_Handler = Callable[[ServerConnection, Request], Response | None]
"""Answers an HTTP request, or gives None to let it become a websocket."""

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_EVERY_INTERFACE = ("0.0.0.0", "::")
_MAX_PORT = 65535
_TOKEN_BYTES = 24
"""Too many to guess."""


def start_server(host: str, port: int) -> tuple[viser.ViserServer, str]:
    """The server and its URL. Beyond loopback the URL carries a token, without which nothing is served."""
    _check_address(host, port)
    token = None if host in _LOOPBACK else secrets.token_urlsafe(_TOKEN_BYTES)
    guard = partial(_guarded, token=token)
    with viser_with_request_guard(guard), redirect_stdout(None):  # its banner lacks the token
        server = viser.ViserServer(host=host, port=port, verbose=False)
    server._websock_server.unregister_handler(_messages.ShareUrlRequest)
    query = f"?token={token}" if token else ""
    return server, f"http://{_host_in_url(host)}:{server.get_port()}/{query}"


def _check_address(host: str, port: int) -> None:
    """viser waits for ever on an address that it cannot bind."""
    family = socket.AF_INET6 if _is_ipv6(host) else socket.AF_INET
    try:
        socket.create_server((host, 0), family=family).close()
    except OSError as error:
        raise RoadError(f"--host {host}: cannot listen there ({error.strerror}).") from error
    if not 0 <= port <= _MAX_PORT:
        raise RoadError(f"--port {port}: a port is a number from 0 to {_MAX_PORT}.")


def _is_ipv6(host: str) -> bool:
    return ":" in host


def _host_in_url(host: str) -> str:
    if host in _EVERY_INTERFACE:
        return socket.gethostname()
    return f"[{host}]" if _is_ipv6(host) else host


def _guarded(handler: _Handler, token: str | None) -> _Handler:
    """A handler that refuses requests from other sites' pages, and those that lack the token if there is one."""
    cookie_name = f"roadvggt-{secrets.token_hex(4)}"  # cookies ignore ports, and two viewers may share a host

    def handle(connection: ServerConnection, request: Request) -> Response | None:
        is_admitted = _names_loopback(request) if token is None else _carries_token(request, token, cookie_name)
        if not is_admitted or _is_cross_origin(request):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that roadvggt-view printed.\n")
        response = handler(connection, request)
        if response is not None:
            response.headers["X-Frame-Options"] = "DENY"
            if token is not None:
                response.headers["Set-Cookie"] = f"{cookie_name}={token}; HttpOnly; SameSite=Strict; Path=/"
        return response

    return handle


def _names_loopback(request: Request) -> bool:
    """A foreign name that resolves to loopback would otherwise pass as its own origin."""
    return urlsplit(f"//{_header(request, 'Host')}").hostname in _LOOPBACK


def _carries_token(request: Request, token: str, cookie_name: str) -> bool:
    """The first request has it in its URL, and later ones in a cookie."""
    offered = parse_qs(urlsplit(request.path).query).get("token", [])
    cookies = SimpleCookie("; ".join(request.headers.get_all("Cookie")))
    if cookie_name in cookies:
        offered.append(cookies[cookie_name].value)
    return any(secrets.compare_digest(text.encode(), token.encode()) for text in offered)


def _is_cross_origin(request: Request) -> bool:
    origin = _header(request, "Origin")
    return bool(origin) and urlsplit(origin).netloc != _header(request, "Host")


def _header(request: Request, name: str) -> str:
    """All of its values, since asking for one raises if the header is repeated."""
    return ", ".join(request.headers.get_all(name))
