"""Who may do what."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from evalake.server.keys import ApiKey, Keys

PUBLIC_PATHS = ("/", "/docs", "/openapi.json")
_NO_KEY = 'Send a working API key as "Authorization: Bearer KEY". Make one: evalake keys create'


class RequireKey:
    """Comes before routing and before the body is read, so that no route can forget it."""

    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self.app, self.keys = app, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app
        if scope["type"] == "http" and scope["path"] not in PUBLIC_PATHS:
            scheme, _, secret = Headers(scope=scope).get("authorization", "").partition(" ")
            key = self.keys.find(secret.strip()) if scheme.lower() == "bearer" else None
            if key is None:
                answer = JSONResponse({"detail": _NO_KEY}, 401, {"WWW-Authenticate": "Bearer"})
            elif key.role == "read-only" and scope["method"] not in ("GET", "HEAD"):
                answer = JSONResponse({"detail": "This key is read-only."}, 403)
            scope["auth"] = key
        await answer(scope, receive, send)


async def _caller(request: Request) -> ApiKey:
    key: ApiKey = request.auth
    return key


Caller = Annotated[ApiKey, Depends(_caller)]


async def require_owner(key: Caller) -> None:
    if key.role != "owner":
        raise HTTPException(403, "Only an owner's key may do this.")
