"""A Langfuse server that holds four traces."""

import base64
import json
from urllib.parse import parse_qsl, urlsplit

from tests.support.service import Response

PUBLIC, SECRET = "pk-lf-test-public", "sk-lf-test-secret"
AT = "2026-03-01T10:00:00.000Z"
PAGE_SIZE = 2
# Each trace's level, and its score.
TRACES = {
    "fine": ("DEFAULT", 0.9),
    "broke": ("ERROR", 1.0),
    "poor": ("DEFAULT", 0.1),
    "both": ("ERROR", 0.0),
}


def nulls(names):
    return dict.fromkeys(names.split())


def observations(trace_id):
    common = nulls("modelId inputPrice outputPrice totalPrice") | {
        "traceId": trace_id,
        "projectId": "p",
        "startTime": AT,
        "endTime": AT,
        "environment": "default",
        "level": "DEFAULT",
    }
    steps = [
        ("root", "AGENT", f"Ask {trace_id}", "Done."),
        ("model", "GENERATION", [{"role": "user", "content": "In a prompt"}], "Done."),
        ("find", "TOOL", {"order": 7}, {"ok": True}),
    ]
    made = [
        common
        | {"id": f"{trace_id}-{name}", "name": name, "type": kind}
        | {"parentObservationId": None if name == "root" else f"{trace_id}-root"}
        | {"input": json.dumps(given), "output": json.dumps(gave)}
        for name, kind, given, gave in steps
    ]
    made[-1]["level"] = TRACES[trace_id][0]
    return made


def score(trace_id, **more):
    times = dict.fromkeys(("timestamp", "createdAt", "updatedAt"), AT)
    return times | more | {
        "id": f"s-{trace_id}",
        "name": "helpfulness",
        "source": "API",
        "environment": "default",
        "dataType": "NUMERIC",
        "value": TRACES[trace_id][1],
    }  # fmt: skip


def old_score(trace_id):
    return score(
        trace_id, traceId=trace_id, metadata={}, **nulls("authorUserId comment configId queueId")
    )


def old_trace(trace_id):
    return nulls("name sessionId release version userId") | {
        "id": trace_id,
        "timestamp": AT,
        "tags": [],
        "public": False,
        "environment": "default",
        "htmlPath": "/",
    }


def old_observation(observation):
    absent = nulls(
        "completionStartTime model modelParameters version metadata statusMessage promptId "
        "promptName promptVersion calculatedInputCost calculatedOutputCost calculatedTotalCost "
        "latency timeToFirstToken"
    )
    usage = {"input": 0, "output": 0, "total": 0, "unit": None}
    return observation | absent | {"usage": usage, "usageDetails": {}, "costDetails": {}}


class FakeLangfuse:
    """Serves TRACES two records at a time, and keeps each exchange for checking."""

    def __init__(self, absent=()):
        self.absent, self.served = absent, []

    def __call__(self, request):
        token = base64.b64encode(f"{PUBLIC}:{SECRET}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {token}":
            return Response({"message": "Invalid credentials"}, 401)
        url = urlsplit(request.path)
        path, query = url.path.removeprefix("/api/public/"), dict(parse_qsl(url.query))
        body = None if path in self.absent else self.answer(path, query)
        if body is None:
            return Response({"message": "Not found"}, 404)
        self.served.append(("traces/{traceId}" if "traces/" in path else path, query, body))
        return body

    def answer(self, path, query):
        ids = [i for i in TRACES if i in query.get("traceId", i).split(",")]
        if path == "v2/observations":
            found = [o for i in ids for o in observations(i)]
            if "io" not in query["fields"].split(","):
                found = [
                    {k: v for k, v in o.items() if k not in ("input", "output")} for o in found
                ]
            return by_cursor([o for o in found if query.get("level") in (None, o["level"])], query)
        if path == "v3/scores":
            assert "subject" in query["fields"]
            found = [score(i, projectId="p", subject={"kind": "trace", "id": i}) for i in ids]
            return by_cursor(found, query, limit=PAGE_SIZE)
        if path in ("traces", "v2/scores"):
            return by_page(list(map(old_trace if path == "traces" else old_score, ids)), query)
        if (trace_id := path.removeprefix("traces/")) in TRACES:
            steps = list(map(old_observation, observations(trace_id)))
            return old_trace(trace_id) | {"observations": steps, "scores": [old_score(trace_id)]}
        return None


def by_cursor(records, query, **meta):
    start = int(query.get("cursor", 0))
    if start + PAGE_SIZE < len(records):
        meta["cursor"] = str(start + PAGE_SIZE)
    return {"data": records[start : start + PAGE_SIZE], "meta": meta}


def by_page(records, query):
    page, pages = int(query.get("page", 1)), -(-len(records) // PAGE_SIZE)
    meta = {"page": page, "limit": PAGE_SIZE, "totalItems": len(records), "totalPages": pages}
    return {"data": records[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], "meta": meta}
