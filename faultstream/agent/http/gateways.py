"""Chooses the company's proxy (the gateway) for an upstream, by `HTTPS_PROXY` and the variables like it.

aiohttp's own `trust_env` would also send credentials from .netrc, and would look again for every request.
"""

import contextlib
import ipaddress
import logging
import urllib.request

from yarl import URL

logger = logging.getLogger(__name__)


def gateway_for(upstream: URL) -> URL | None:
    """Return the proxy that the environment names for a URL. Loopback is always reached directly."""
    named = urllib.request.getproxies_environment()
    gateway = named.get(upstream.scheme) or named.get("all")
    if not gateway or _is_direct(upstream, named.get("no", "")):
        return None
    with contextlib.suppress(ValueError):
        url = URL(gateway if "://" in gateway else f"http://{gateway}")
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    # The value may hold a password, so the message leaves it out.
    logger.warning("%s: is reached directly, as the environment's proxy is not an HTTP proxy", upstream.host)
    return None


def _is_direct(upstream: URL, no_proxy: str) -> bool:
    host, exempt = upstream.host or "", ["localhost", *map(str.strip, no_proxy.split(","))]
    for network in (*exempt, "127.0.0.0/8", "::1", "0.0.0.0"):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False):
                return True
    names = {name.lower().lstrip("*.") for name in exempt} - {""}
    places = f".{host}", f".{host}:{upstream.port}"
    return "*" in exempt or any(place.endswith(f".{name}") for place in places for name in names)
