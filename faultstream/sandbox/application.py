"""The services of the sandbox, a small social network. Their state is in memory, and lost on a restart."""

import collections
import contextlib
import hashlib
import itertools
import random
import uuid
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiohttp
from aiohttp import web

from faultstream.sandbox.telemetry import Telemetry

# A service that calls others gets a longer timeout, so that the caller nearest a fault times out first.
_TIMEOUT_S = {"compose": 0.9, "timeline": 0.7, "graph": 0.5, "storage": 0.5, "user": 0.5}
# These limits are reached within seconds, so that the application does not grow during a baseline.
USERS = 12
FOLLOWERS = 5
TIMELINE_LENGTH = 5
STORED_POSTS = 256
POST_LENGTH = 280


class CallFailed(Exception):
    """Another service did not answer in time, or answered with an error."""


@dataclass
class Role:
    """The base class of a service's behaviour. `urls` are those of the services that it calls."""

    session: aiohttp.ClientSession
    urls: Mapping[str, str]
    telemetry: Telemetry

    def __post_init__(self) -> None:
        """Set up the service's state."""

    async def _call(self, callee: str, path: str, **arguments: object) -> Any:
        """Exchange JSON with a service. The call is a POST, which aiohttp never retries by itself."""
        url, timeout = self.urls[callee] + path, aiohttp.ClientTimeout(total=_TIMEOUT_S[callee])
        try:
            with self.telemetry.calls[callee].measure():
                async with self.session.post(url, json=arguments, timeout=timeout) as response:
                    await response.read()  # Read an error's body too, so that the connection is reused.
                    response.raise_for_status()
                    return await response.json()
        except TimeoutError as error:
            raise CallFailed(f"{callee} did not answer in time") from error
        except (aiohttp.ClientError, ValueError) as error:
            raise CallFailed(f"{callee} failed") from error

    def routes(self) -> Iterable[web.RouteDef]:
        """Offer each public method to the other services, as JSON in and JSON out."""
        names = (name for name in vars(type(self)) if not name.startswith("_"))
        return [web.post(f"/{name}", partial(self._answer, name)) for name in names]

    async def _answer(self, method: str, request: web.Request) -> web.Response:
        return web.json_response(await getattr(self, method)(**await request.json()))


class Gateway(Role):
    """Serves the public pages by GET. It cycles through the users, so that fixed URLs give a varied load."""

    def __post_init__(self) -> None:
        self._pages = {"/home": self._home, "/compose": self._compose, "/profile": self._profile}
        self._next_users = {path: itertools.cycle(range(USERS)) for path in self._pages}

    def routes(self) -> Iterable[web.RouteDef]:
        return [web.get(path, page) for path, page in self._pages.items()]

    async def _home(self, request: web.Request) -> web.Response:
        return web.json_response(await self._call("timeline", "/read", user=self._visitor(request)))

    async def _compose(self, request: web.Request) -> web.Response:
        user = self._visitor(request)
        text = request.query.get("text") or f"Good morning, @user{(user + 1) % USERS}!"
        return web.json_response(await self._call("compose", "/publish", user=user, text=text))

    async def _profile(self, request: web.Request) -> web.Response:
        user = self._visitor(request)
        profile = await self._call("user", "/sign_in", user=user)
        followers = None
        with contextlib.suppress(CallFailed):  # A profile is still worth showing without them.
            followers = await self._call("graph", "/followers", user=user)
        return web.json_response(profile | {"followers": followers})

    def _visitor(self, request: web.Request) -> int:
        user = request.query.get("user") or str(next(self._next_users[request.path]))
        if not user.isdecimal() or int(user) >= USERS:
            raise web.HTTPNotFound(text=f"users are numbered from 0 to {USERS - 1}\n")
        return int(user)


class Compose(Role):
    """Publishes a post: signs its author in, stores it, and has it delivered."""

    async def publish(self, user: int, text: str) -> dict[str, object]:
        author = await self._call("user", "/sign_in", user=user)
        post = await self._call("storage", "/write", author=author["name"], text=text[:POST_LENGTH])
        try:
            await self._call("timeline", "/deliver", user=user, post=post)
        except CallFailed:  # It is stored, so the author need not write it again.
            return {"post": post, "delivered": False}
        return {"post": post, "delivered": True}


class TimelineService(Role):
    """Keeps the ids of the newest posts on each user's home page."""

    def __post_init__(self) -> None:
        self._homes = [collections.deque[str](maxlen=TIMELINE_LENGTH) for _ in range(USERS)]

    async def deliver(self, user: int, post: str) -> None:
        for reader in (user, *await self._call("graph", "/followers", user=user)):
            self._homes[reader].appendleft(post)

    async def read(self, user: int) -> Any:
        return await self._call("storage", "/read", posts=list(self._homes[user]))


class Graph(Role):
    """Knows who follows whom."""

    async def followers(self, user: int) -> list[int]:
        """Pick random followers, seeded by the user so that they are the same after a restart."""
        others = [other for other in range(USERS) if other != user]
        return sorted(random.Random(user).sample(others, FOLLOWERS))


class Storage(Role):
    """Keeps the newest posts, compressed."""

    def __post_init__(self) -> None:
        self._posts: dict[str, tuple[str, bytes]] = {}

    async def write(self, author: str, text: str) -> str:
        post = uuid.uuid4().hex
        self._posts[post] = author, zlib.compress(text.encode())
        if len(self._posts) > STORED_POSTS:
            del self._posts[next(iter(self._posts))]
        return post

    async def read(self, posts: list[str]) -> list[dict[str, str]]:
        """Return the posts, except those that were dropped or lost in a restart."""
        found = filter(None, map(self._posts.get, posts))
        return [{"author": author, "text": zlib.decompress(text).decode()} for author, text in found]


class User(Role):
    """Signs users in, which costs some processor time."""

    async def sign_in(self, user: int) -> dict[str, str]:
        name = f"user{user}"
        session = hashlib.pbkdf2_hmac("sha256", name.encode(), b"sandbox", iterations=1000)
        return {"name": name, "session": session.hex()}


APPLICATION: Mapping[str, type[Role]] = {
    "gateway": Gateway,
    "compose": Compose,
    "timeline": TimelineService,
    "graph": Graph,
    "storage": Storage,
    "user": User,
}
