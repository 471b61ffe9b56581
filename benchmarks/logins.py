"""Made-up cloud logins, which only a mock takes."""

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def google_key(token_url: str) -> dict[str, str]:
    """A service account's key file."""
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return {
        "type": "service_account",
        "project_id": "shop",
        "client_email": "tests@shop.invalid",
        "private_key": pem.decode(),
        "token_uri": token_url,
    }
