"""The OpenAPI document as one page, which fetches nothing."""

import json
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader


def reference_page(document: dict[str, Any], prefix: str) -> str:
    groups: dict[str, list[dict[str, Any]]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            status, reply = next(iter(operation["responses"].items()))
            groups.setdefault(operation["tags"][0], []).append(
                operation
                | {
                    "method": method.upper(),
                    "path": path.removeprefix(prefix),
                    "body": operation.get("requestBody", {}).get("content", {}),
                    "status": status,
                    "reply": reply.get("content", {}),
                }
            )
    folders = [PackageLoader("evalake.server"), PackageLoader("evalake.reports")]
    environment = Environment(loader=ChoiceLoader(folders), autoescape=True)
    environment.filters["json"] = json.dumps
    return environment.get_template("reference.html").render(
        info=document["info"],
        prefix=prefix,
        groups=groups,
        schemas=document["components"]["schemas"],
        nonce="unused",
    )
