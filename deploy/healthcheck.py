"""The container's health check: exits with 0 if the server beside it answers /health."""

import http.client
import json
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
            response = connection.getresponse()
            # A busy server is working as it should, and a restart would end its calls.
            return response.status == 200 or json.load(response)["status"] == "busy"
        except (OSError, ValueError, http.client.HTTPException):
            continue
        finally:
            connection.close()
    return False


if __name__ == "__main__":
    sys.exit(not healthy(int(os.environ["ANTIPHON_PORT"])))
