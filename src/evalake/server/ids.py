"""Ids that are safe in a path, whatever a project, variant or case is called."""

from urllib.parse import quote, unquote

from evalake.errors import NotFoundError


def id_of(*names: str) -> str:
    """Such as `support` or `support:v2`."""
    # A server decodes "%2F" before it routes, so the escapes are written with "~".
    return ":".join(quote(name, safe="").replace("~", "%7E").replace("%", "~") for name in names)


def name_of(id: str) -> str:
    return unquote(id.replace("~", "%"))


def names_of(id: str, what: str) -> tuple[str, str]:
    """The project, and the version or case within it."""
    project, colon, name = id.partition(":")
    if not colon:
        raise NotFoundError(f'"{id}" is not the id of a {what}, which reads PROJECT:NAME.')
    return name_of(project), name_of(name)
