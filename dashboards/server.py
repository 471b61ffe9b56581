"""Serving the dashboard."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

import streamlit as st
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evalake.api.listening import listen, url_of
from evalake.dashboards import app, context, theme
from evalake.errors import InputError
from evalake.evaluations.workspace import Workspace

DEFAULT_PORT = 8501

# Were some text ever read as markup, the browser would still fetch nothing from elsewhere.
_POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'self'"
)
_OPTIONS = {
    "browser.gatherUsageStats": False,
    # The built-in CSV button would save an answer such as =1+1 as a formula.
    "client.disableDataExport": True,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    "runner.postScriptGC": False,
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
}


def serve(
    workspace: Workspace, host: str, port: int | None, on_ready: Callable[[str, bool], None]
) -> None:
    """Serve until interrupted. `on_ready` gets the address, and whether it is read-only."""
    local = is_loopback(host)
    context.configure(workspace, read_only=not local)
    port = _free_port(host, port)

    @asynccontextmanager
    async def lifespan(_: st.App) -> AsyncIterator[None]:
        on_ready(url_of(host, port), not local)
        yield

    served = st.App(app.main, lifespan=lifespan, middleware=[Middleware(Guard, local=local)])
    with suppress(KeyboardInterrupt):
        served.run(config=_OPTIONS | theme.OPTIONS | {"server.address": host, "server.port": port})


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    """Keeps other sites' pages out, whether they call across origins or rebind their own name."""

    def __init__(self, app: ASGIApp, local: bool) -> None:
        self.app, self.local = app, local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        if scope["type"] == "lifespan" or self._allows(Headers(scope=scope)):
            await self.app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            refusal = "Open the address that `evalake dashboard` printed."
            await PlainTextResponse(refusal, 403)(scope, receive, send)

    def _allows(self, headers: Headers) -> bool:
        host = headers.get("host", "")
        try:
            # Left to Streamlit, a foreign origin makes it ask an outside service for our address.
            same_origin = urlsplit(headers.get("origin", f"//{host}")).netloc == host
            return same_origin and (not self.local or is_loopback(urlsplit(f"//{host}").hostname))
        except ValueError:
            return False


def _free_port(host: str, wanted: int | None) -> int:
    """The port asked for; or, when none was, the first free one from the default."""
    for port in range(DEFAULT_PORT, DEFAULT_PORT + 100) if wanted is None else ():
        with suppress(InputError):
            return _free_port(host, port)
    with listen(host, DEFAULT_PORT if wanted is None else wanted) as probe:
        return int(probe.getsockname()[1])
