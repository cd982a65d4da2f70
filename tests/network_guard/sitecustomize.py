"""Stops Python code from reaching beyond loopback, in the tests and in the processes they start.

`conftest.py` puts this folder on PYTHONPATH. Libraries swallow connection errors, so each attempt
is also written to the file that DELA_TEST_ATTEMPTS names, and the test fails if that has a line.
A test that is marked `downloads` may reach the hosts in DELA_TEST_HOSTS.
"""

import gc
import ipaddress
import os
import socket
import sys

# Importing and tracing make millions of small objects, and the default collects after every 700.
gc.set_threshold(200_000, 20, 20)

LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
TRANSFERS = ("socket.connect", "socket.sendto", "socket.sendmsg")
hub_addresses = set()


def is_loopback(host):
    try:
        address = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return host in ("", "localhost", socket.gethostname())
    return address.is_loopback or address.is_unspecified


def is_hub(host):
    allowed = os.environ.get("DELA_TEST_HOSTS", "").split()
    return bool(allowed) and (
        host in hub_addresses or any(f".{host}".endswith(f".{name}") for name in allowed)
    )


def check(event, arguments):
    if event in LOOKUPS:
        host = arguments[0]
    elif event in TRANSFERS and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if isinstance(host, str) and not (is_loopback(host) or is_hub(host)):
        with open(os.environ.get("DELA_TEST_ATTEMPTS", os.devnull), "a") as attempts:
            print(event, host, file=attempts)
        raise PermissionError(f"Tests stay on loopback, but this one asked for {host}.")


def remembering_the_hub(host, *arguments, lookup=socket.getaddrinfo, **options):
    found = lookup(host, *arguments, **options)
    if isinstance(host, str) and is_hub(host):
        hub_addresses.update(entry[4][0] for entry in found)
    return found


socket.getaddrinfo = remembering_the_hub
sys.addaudithook(check)
