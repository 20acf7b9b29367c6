"""Loaded by every Python process of the test cluster: refuses, and notes, all but loopback."""

import ipaddress
import os
import socket
import sys


def _is_local(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in (None, "", "localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _audit(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = args[1][0] if args[0].family != socket.AF_UNIX and args[1] else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = args[0]
    else:
        return
    if not _is_local(host):
        with open(os.environ["REFUSED_ADDRESSES"], "a") as notes:
            print(event, host, sys.argv[:1], file=notes)
        raise PermissionError(f"the test cluster may not reach {host}")


sys.addaudithook(_audit)
