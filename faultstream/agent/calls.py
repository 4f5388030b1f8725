"""Describes an LLM agent's HTTP request or tool call as a `Call`, which fault rules are matched against."""

import functools
import hashlib
import hmac
import re
from collections.abc import Iterable
from typing import Literal, Protocol

from msgspec import Struct

Kind = Literal["read", "write"]
Receiver = Literal["tool", "model", "agent"]
Side = Literal["request", "reply"]

TOOL_CALL = "tools/call"
"""The method of a call to an MCP or Python tool."""
_IDENTIFIER = re.compile(r"(?!v\d+(\.\d+|(alpha|beta)\d*)?$).*[\d@%]")
"""A segment of a path that names one item. The version of an API does not."""


class Call(Struct, frozen=True, kw_only=True):
    """One call from an agent. Calls with the same `resource` read or write the same thing."""

    service: str
    method: str
    path: str
    """The path without the service's prefix or the query. For a tool, this is the tool's name."""
    query: str = ""
    """Only a rule's filters use the query. It may hold a credential, so the log has only its digest."""
    kind: Kind
    resource: str
    request_hash: str
    """Calls with the same hash are one request from one sender, as a call and its retry are."""
    sender: str = ""
    """The agent that makes the call, if there are several. The receiver is the `service`."""
    to: Receiver = "tool"
    body: bytes = b""
    """The request's body, or a tool's arguments in a canonical form. It is never logged."""


class Change(Struct, frozen=True):
    """One thing that a fault changed: a JSON pointer to it, and its true and wrong values as short texts."""

    pointer: str
    before: str = ""
    after: str = ""


class NoEffect(Exception):
    """The fault cannot act on this call. The message is the reason, for the log."""


class Addressed(Protocol):
    """A call, or a record of one."""

    @property
    def method(self) -> str: ...

    @property
    def path(self) -> str: ...


def tool_name(call: Addressed) -> str:
    """Name the tool that a call uses. Over HTTP, this is its method and its path without identifiers.

    >>> tool_name(http_call("shop", "GET", "/v2/invoices/INV-7/lines", "page=2"))
    'GET /v2/invoices/{id}/lines'
    """
    if call.method == TOOL_CALL:
        return call.path
    segments = ("{id}" if _IDENTIFIER.match(part) else part for part in call.path.split("/"))
    return f"{call.method} {'/'.join(segments)}"


def http_call(
    service: str,
    method: str,
    path: str,
    query: str = "",
    body: bytes = b"",
    *,
    read: bool = False,
    sender: str = "",
    to: Receiver = "tool",
) -> Call:
    """Describe a request. Pass `read` for one that only reads despite its method, such as POST /search.

    >>> get, put = http_call("shop", "GET", "/a", "x=1&y=2"), http_call("shop", "PUT", "/a", "y=2&x=1")
    >>> get.resource == put.resource
    True
    """
    resource, content = service + path, _digest(body) if body else ""
    if query:
        resource += "?" + _digest("&".join(sorted(query.split("&"))).encode(errors="replace"))
    if read and body:
        resource += "#" + content
    return Call(
        service=service,
        method=method,
        path=path,
        query=query,
        kind="read" if read else kind_of(method),
        resource=resource,
        request_hash=_digest(f"{sender}\n{method} {resource}\n{content}".encode(errors="replace")),
        sender=sender,
        to=to,
        body=body,
    )


def tool_call(
    service: str, name: str, arguments: bytes, *, read: bool, sender: str = "", to: Receiver = "tool"
) -> Call:
    """Describe a call to a tool, given its arguments in a canonical form."""
    resource = f"{name}#{_digest(arguments)}"
    return Call(
        service=service,
        method=TOOL_CALL,
        path=name,
        kind="read" if read else "write",
        resource=resource,
        request_hash=_digest(f"{sender}\n{service} {resource}".encode(errors="replace")),
        sender=sender,
        to=to,
        body=arguments,
    )


def keyed_digests(call: Call, key: bytes) -> tuple[str, str]:
    """Return the call's resource and request hash as the log stores them.

    Anyone could test guesses at a password against a plain digest. These digests use a key that is never
    stored, so they show only which calls of one run are the same.
    """

    def keyed(text: str) -> str:
        return hmac.new(key, text.encode(), "sha256").hexdigest()[:16]

    resource = re.sub(r"(?<=[?#])[0-9a-f]{16}", lambda digest: keyed(digest[0]), call.resource)
    return resource, keyed(call.request_hash)


def kind_of(method: str) -> Kind:
    return "read" if method.upper() in ("GET", "HEAD", "OPTIONS") else "write"


def matches(text: str, globs: Iterable[str]) -> bool:
    """Return whether any glob matches the text. Only `*` is special, and it also matches slashes.

    >>> [matches("/items?page=2", [glob]) for glob in ("/items", "/items*", "/item??page=2", "*page=2")]
    [False, True, False, True]
    """
    return any(_pattern(glob).fullmatch(text) for glob in globs)


@functools.lru_cache(maxsize=1024)
def _pattern(glob: str) -> re.Pattern[str]:
    first, *rest = map(re.escape, glob.split("*"))
    # Atomic groups keep a glob of many stars from backtracking.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
