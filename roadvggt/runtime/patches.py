"""The only place where another library's insides are replaced. Each patch lasts for one call into that library.

Both keep users safe where the library offers no option. `pyproject.toml` holds each library to the versions on which
its patch is tested.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock  # noqa: TID251


def ray_without_api_server() -> AbstractContextManager[object]:
    """Around `ray.init`. Even with reporting off, Ray's API server asks cloud metadata addresses where it runs."""
    return mock.patch("ray._private.node.Node.start_api_server")


def viser_with_request_guard(guard: Callable[[Any], Any]) -> AbstractContextManager[object]:
    """Around `viser.ViserServer`, which has no hook for refusing a request. `guard` wraps its request handler."""
    from websockets.asyncio import server

    serve = server.serve

    def guarded_serve(*arguments: Any, process_request: Any, **options: Any) -> Any:
        return serve(*arguments, process_request=guard(process_request), **options)

    return mock.patch.object(server, "serve", guarded_serve)
