"""AWS's Signature Version 4 for Bedrock. botocore's takes six times the CPU, on every call."""

import hmac
import time
from hashlib import sha256
from urllib.parse import quote

from yarl import URL


class Signer:
    """Signs POSTs to one URL, which has no query."""

    def __init__(self, url: str, region: str, key_id: str, secret: str, token: str | None) -> None:
        parsed = URL(url, encoded=True)
        self._host, self._path = str(URL(url).host_port_subcomponent), quote(parsed.raw_path)
        self._region, self._key_id, self._secret = region, key_id, f"AWS4{secret}".encode()
        self._token = {"x-amz-security-token": token} if token else {}

    def headers(self, body: bytes) -> dict[str, str]:
        moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        signed = {"host": self._host, "x-amz-date": moment, **self._token}
        names, lines = ";".join(signed), [f"{name}:{value}" for name, value in signed.items()]
        request = "\n".join(["POST", self._path, "", *lines, "", names, sha256(body).hexdigest()])
        scope = f"{moment[:8]}/{self._region}/bedrock/aws4_request"
        claim = f"AWS4-HMAC-SHA256\n{moment}\n{scope}\n{sha256(request.encode()).hexdigest()}"
        key = self._secret
        for step in (*scope.split("/"), claim):
            key = hmac.digest(key, step.encode(), "sha256")
        fields = f"Credential={self._key_id}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
        return signed | {"authorization": f"AWS4-HMAC-SHA256 {fields}"}
