"""What this server shows, and whether it may change anything."""

from dataclasses import dataclass

from evalake.errors import InputError
from evalake.evaluations.workspace import Workspace

READ_ONLY = "This dashboard is read-only, because it can be reached from other machines."


@dataclass
class _Served:
    workspace: Workspace | None = None
    read_only: bool = True


_served = _Served()


def configure(workspace: Workspace, *, read_only: bool) -> None:
    _served.workspace, _served.read_only = workspace, read_only


def workspace() -> Workspace:
    return Workspace.find(_served.workspace)


def read_only() -> bool:
    """When true, disable every control that writes or makes a call."""
    return _served.read_only


def writable_workspace() -> Workspace:
    """The workspace, for anything that writes or makes a call. A disabled button is no guard."""
    if read_only():
        raise InputError(READ_ONLY)
    return workspace()
