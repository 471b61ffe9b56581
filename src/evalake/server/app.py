"""The application, and serving it."""

import socket
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer

from evalake.api.listening import listen, url_of
from evalake.api.projects.wording import reworded
from evalake.errors import EvalakeError, InputError, NotFoundError, SettingError, StoreError
from evalake.evaluations.workspace import Workspace
from evalake.parsing.secrets import redact
from evalake.server.access import RequireKey
from evalake.server.keys import Keys
from evalake.server.page import reference_page
from evalake.server.replies import Error
from evalake.server.routes import cases, change_tests, probes, projects, results, versions
from evalake.server.work import Work

PREFIX = "/api/v1/eng"
MAX_BODY_BYTES = 10 * 2**20

# The first that fits. What is left is a call to an outside service that failed.
_STATUSES = ((NotFoundError, 404), (InputError, 422), (StoreError, 503), (EvalakeError, 424))
_REFUSED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "Refused. `detail` says why."}
}


def build_app(workspace: Workspace, *, allow_production: bool = False) -> FastAPI:
    app = FastAPI(
        title="evalake",
        summary="Test a change to your LLM product against production, and ship it.",
        version=version("evalake"),
        docs_url=None,  # FastAPI's own pages load their scripts from a CDN
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={EvalakeError: _refuse, RequestValidationError: _refuse_shape},
    )
    app.state.work = Work(workspace, allow_production)
    app.add_middleware(RequireKey, keys=Keys(workspace))
    documented_key = Depends(HTTPBearer(auto_error=False))
    for module in (projects, versions, cases, change_tests, probes, results):
        app.include_router(
            module.router, prefix=PREFIX, dependencies=[documented_key], responses=_REFUSED
        )

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        return HTMLResponse(reference_page(app.openapi(), PREFIX))

    @app.get("/", include_in_schema=False)
    def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app


def serve(app: FastAPI, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_ready` gets the address."""
    listener = listen(host, port)
    # Without it, each reply on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    app.state.work.recover()
    on_ready(url_of(host, listener.getsockname()[1]))
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


async def _refuse(_: Request, error: EvalakeError) -> JSONResponse:
    status = next(status for kind, status in _STATUSES if isinstance(error, kind))
    return _error(reworded(str(error), "http"), status)


async def _refuse_shape(_: Request, error: RequestValidationError) -> JSONResponse:
    # FastAPI's own reply repeats the input, which may be a secret.
    causes = [
        str(SettingError(each["msg"].removeprefix("Value error, "), tuple(each["loc"])))
        for each in error.errors()[:10]
    ]
    return _error("; ".join(causes), 422)


def _error(detail: str, status: int) -> JSONResponse:
    return JSONResponse({"detail": redact(detail).encode(errors="replace").decode()}, status)
