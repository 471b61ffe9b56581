"""Make the store that every later version must open.

    uv run python -m tests.faults.make_store

Run it once for each new format, and never again for an old one.
"""

import json
import shutil
import tempfile
from pathlib import Path

import evalake
from evalake.storage.manifests import FORMAT
from evalake.storage.sql import view_names
from evalake.storage.store import Store
from tests.faults.shop import answer, write_shop
from tests.support.service import Service, error_reply

STORES = Path(__file__).with_name("stores")


def fill(root, service):
    write_shop(root, service.url, cases=2)
    evalake.run("shop", variants=["old"], workspace=root)
    evalake.save_baseline("production", "last", workspace=root)
    write_shop(root, service.url, cases=2, criteria="Polite, and brief.", gate={"min_score": 0})
    evalake.regrade("last", workspace=root)
    evalake.change_test("shop", candidate="new", workspace=root)
    evalake.review("last:new", "c0", rating="bad", note="No refund.", workspace=root)
    evalake.promote("last", reason="Refunds have ended.", workspace=root)

    write_shop(root, service.url, cases=2, criteria="Kind.", concurrency=1)
    service.requests.clear()
    out_of_credit = error_reply(429, "No credit.", type="insufficient_quota")
    service.handler = lambda r: out_of_credit if len(service.requests) > 5 else answer(r)
    evalake.run("shop", variants=["old"], workspace=root)


def main():
    kept = STORES / f"format-{FORMAT}"
    with tempfile.TemporaryDirectory() as folder, Service(answer) as service:
        fill(Path(folder), service)
        # Its own .gitignore would hide it from git.
        left_out = shutil.ignore_patterns(".gitignore", "*.lock")
        shutil.copytree(Path(folder, ".evalake"), kept, ignore=left_out)
        store = Store(Path(folder, ".evalake"))
        views = {name: store.sql(f"from {name} order by all") for name in view_names()}
    rows = {name: json.loads(frame.write_json()) for name, frame in views.items()}
    kept.with_suffix(".json").write_text(json.dumps(rows, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
