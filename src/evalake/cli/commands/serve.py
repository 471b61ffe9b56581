"""Commands that serve the HTTP API, and manage its keys."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer
from msgspec.structs import asdict

from evalake.cli.app import app
from evalake.cli.options import AllowProduction, Folder
from evalake.cli.output import Json, print_json, say, table

if TYPE_CHECKING:
    from evalake.server.keys import Keys

keys_app = typer.Typer(
    help="Create, list and revoke the keys of `evalake serve`.",
    epilog="Example: evalake keys create ci --role member",
    no_args_is_help=True,
)
app.add_typer(keys_app, name="keys")


@app.command(epilog="Example: evalake serve --port 8700")
def serve(
    folder: Folder = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")
    ] = 8700,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Put TLS in front of any other address.")
    ] = "127.0.0.1",
    allow_production: AllowProduction = False,
    as_json: Json = False,
) -> None:
    """Serve the HTTP API. Every request needs a key from `evalake keys create`."""
    from evalake.evaluations.workspace import Workspace
    from evalake.server import app as server
    from evalake.server.keys import Keys

    workspace = Workspace.find(folder)
    has_key = any(key.revoked_at is None for key in Keys(workspace).all())

    def announce(url: str) -> None:
        if as_json:
            print_json({"url": url, "api": url + server.PREFIX, "workspace": workspace.root})
        else:
            say(f"The API for {workspace.root} is at {url}{server.PREFIX}")
            say(f"Its reference is at {url}/docs\nStop it with Ctrl-C.")
        if not has_key:
            say("There is no key yet. In that folder, run: evalake keys create", err=True)

    served = server.build_app(workspace, allow_production=allow_production)
    server.serve(served, host, port, announce)


@keys_app.command(epilog="Example: evalake keys create ci --role member")
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who will use it.")] = "default",
    role: Annotated[
        Literal["owner", "member", "read-only"],
        typer.Option(help="A member may do all but delete a project."),
    ] = "member",
    as_json: Json = False,
) -> None:
    """Print a new key. It is shown only this once."""
    key, secret = _keys().create(name, role)
    if as_json:
        return print_json({"key": secret, **asdict(key)})
    say(f"Made {key.key_id} ({role}). Copy the key now: only its hash is kept.", err=True)
    return say(secret)


@keys_app.command("list", epilog="Example: evalake keys list")
def list_keys(as_json: Json = False) -> None:
    """List the keys, without their secrets."""
    keys = _keys().all()
    if as_json:
        return print_json(keys)
    if not keys:
        return say("There is no key yet. Make one with: evalake keys create")
    rows = [
        (k.key_id, k.name, k.role, k.created_at.date(), k.revoked_at and k.revoked_at.date())
        for k in keys
    ]
    return table(["Id", "Name", "Role", "Created", "Revoked"], rows)


@keys_app.command(epilog="Example: evalake keys revoke ci")
def revoke(
    name: Annotated[str, typer.Argument(metavar="KEY", help="Its id or its name.")],
    as_json: Json = False,
) -> None:
    """Stop a key from working, at once."""
    key = _keys().revoke(name)
    return print_json(key) if as_json else say(f"Revoked {key.key_id} ({key.name}).")


def _keys() -> Keys:
    from evalake.evaluations.workspace import Workspace
    from evalake.server.keys import Keys

    return Keys(Workspace.find())
