"""The container's health check: exits with 0 if the server beside it answers /health."""

import http.client
import os
import ssl
import sys


def healthy(port: int) -> bool:
    """TLS may be set by a flag, a variable or a file, so both kinds of connection are tried."""
    # The certificate is for the public name, which loopback is not. Nothing secret is sent.
    any_certificate = ssl.create_default_context()
    any_certificate.check_hostname = False
    any_certificate.verify_mode = ssl.CERT_NONE
    for connection in (
        http.client.HTTPConnection("127.0.0.1", port, timeout=10),
        http.client.HTTPSConnection("127.0.0.1", port, timeout=10, context=any_certificate),
    ):
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            continue
        finally:
            connection.close()
    return False


if __name__ == "__main__":
    sys.exit(not healthy(int(os.environ["ANTIPHON_PORT"])))
