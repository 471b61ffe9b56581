"""Keeping one comment of a pull request up to date."""

import os
from collections.abc import Iterator
from itertools import count

import httpx
import msgspec
from msgspec import Struct

from evalake.errors import CallError
from evalake.reports.text import cut

_PAGE = 100


class _User(Struct):
    login: str
    type: str = "User"


class _Comment(Struct):
    id: int
    html_url: str
    body: str = ""
    user: _User | None = None


def keep_comment(pull_request: int, marker: str, body: str, token: str) -> str:
    """Rewrite our comment that starts with `marker`, or add it. Returns its address."""
    headers = {
        "Authorization": f"Bearer {token}",
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }
    issues = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    comments, content = f"{issues}/{pull_request}/comments", {"body": f"{marker}\n{body}"}
    try:
        with httpx.Client(
            base_url=os.environ["GITHUB_API_URL"], headers=headers, timeout=30
        ) as api:
            marked = (each for each in _listed(api, comments) if each.body.startswith(marker))
            if ours := next((each for each in marked if _is_ours(api, each.user)), None):
                reply = api.patch(f"{issues}/comments/{ours.id}", json=content)
            else:
                reply = api.post(comments, json=content)
            return msgspec.json.decode(_checked(reply), type=_Comment).html_url
    except (httpx.HTTPError, msgspec.DecodeError) as error:
        raise CallError(f"GitHub's API gave no usable reply: {error}") from None


def _listed(api: httpx.Client, path: str) -> Iterator[_Comment]:
    for page in count(1):
        reply = api.get(path, params={"per_page": _PAGE, "page": page})
        yield from msgspec.json.decode(_checked(reply), type=list[_Comment])
        if "next" not in reply.links:
            return


def _is_ours(api: httpx.Client, author: _User | None) -> bool:
    """A person who pastes the marker must not come to own the verdict."""
    if author is None:
        return False
    # Only a person's token may ask who it is. A job's or an app's comments are a bot's.
    reply = api.get("/user")
    if reply.is_success:
        return msgspec.json.decode(reply.content, type=_User).login == author.login
    return author.type == "Bot"


def _checked(reply: httpx.Response) -> bytes:
    if reply.is_success:
        return reply.content
    advice = (
        " A fork's token is read-only; otherwise, give the job `pull-requests: write`."
        if reply.status_code in (403, 404)
        else ""
    )
    raise CallError(f"GitHub answered {reply.status_code}: {cut(reply.text.strip(), 200)}{advice}")
