"""Finds secrets in URLs, commands and the environment, and hides them before text is logged or stored.

faultstream never puts secrets in its own messages. This module is for text from elsewhere that it passes
on: a library's log, a server's error, the output of a user's command.
"""

import base64
import contextlib
import itertools
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

HIDDEN = "***"

_MIN_LENGTH = 4
"""A shorter secret is not hidden, since it would match ordinary words and numbers."""
_MIN_GUESSED_LENGTH = 6
"""The minimum length of a value that is only guessed to be a secret."""
_MIN_PATH_KEY_LENGTH = 16

_NAME = re.compile(
    r"(?i)(token|secret|passw(or)?d|passphrase|credentials?|signature|authorization|cookie|(api|access)key"
    r"|(?<![a-z])(key|pass|pwd?|auth|sig|jwt|dsn|sessionid))(?![a-z])(?![-_.]?(file|path|dir|sock))"
)
# A URL that went through `Path` has only one slash after its scheme.
_URL_USER = re.compile(r"(://|https?:/)[^\s/]+@")
_QUERY = re.compile(r"""(?<=\S)\?[^\s'"<>=?]+=([^\s'"<>]*[^\s'"<>:,.;)])?""")
_SCHEME = re.compile(r"\b(Bearer|Basic) (?![a-z]+\b(?![-.~+/=]\w))([\w.~+/=-]{4,})")
# Without a scheme, user:password@host needs a port or a path, or it could be a model's or an image's name.
_PASSWORD = re.compile(r"://(?:[^\s/:@]*:)?([^\s/]+)@|:(?!//)([^\s/]+)@(?=[\w.-]+(?::\d|[/(]))")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]+)["']?(?:=|: ?)["']?(?=([^\s&;'"]+))""")


class Secrets:
    """Hides some secret values in text, also in their URL, JSON and base64 encodings.

    >>> Secrets(["p@ss word"]).hide("tried p@ss word, p%40ss%20word and http://ada:other@db/x?key=1")
    'tried ***, *** and http://db/x'
    """

    def __init__(self, values: Iterable[str | None] = ()) -> None:
        forms = {
            form for value in values if value and len(value) >= _MIN_LENGTH for form in _encodings(value)
        }
        self._encodings = sorted(forms, key=lambda form: (-len(form), form))

    def mask(self, text: str) -> str:
        """Replace these values, and change nothing else."""
        for form in self._encodings:
            text = text.replace(form, HIDDEN)
        return text

    def hide(self, text: str) -> str:
        """Mask the values, and also remove any URL's user and query, and what follows Bearer or Basic."""
        return _SCHEME.sub(rf"\1 {HIDDEN}", _QUERY.sub("", _URL_USER.sub(r"\1", self.mask(text))))

    def mask_bytes(self, data: bytes) -> bytes:
        """Mask the values in a body or a file, which need not be text."""
        return self.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def names_a_secret(name: str) -> bool:
    """Whether a variable, flag or header is named like one that holds a secret.

    >>> [names_a_secret(name) for name in ("PGPASSWORD", "--api-key", "--token-file", "--max-tokens", "PWD")]
    [True, True, False, False, False]
    """
    return name != "PWD" and bool(_NAME.search(name))


def looks_random(word: str) -> bool:
    """Whether a word mixes letters and digits, as most keys and passwords do."""
    return len(word) >= _MIN_GUESSED_LENGTH and bool(re.search(r"\d", word) and re.search(r"[A-Za-z]", word))


def secrets_in(text: str) -> Iterator[str]:
    """Yield the values that a URL, a header or an assignment marks as secret.

    >>> list(secrets_in("postgres://ada:hunter2@db/shop?sslmode=require&api_key=s3cret"))
    ['hunter2', 's3cret']
    """
    yield from (found[1] or found[2] for found in _PASSWORD.finditer(text))
    yield from (found[1] for found in re.finditer(r"\b(?:Bearer|Basic) ([^\s'\"]+)", text))
    for found in _ASSIGNMENT.finditer(text):
        in_query = text[: found.start()].endswith(("?", "&"))
        is_marked = names_a_secret(found[1]) and found[2] not in ("Bearer", "Basic")
        if is_marked or (in_query and looks_random(found[2])):
            yield found[2]


def secrets_in_flags(words: Sequence[str]) -> Iterator[str]:
    """Yield the values that a command line marks as secret."""
    for before, word in zip(["", *words], words, strict=False):
        yield from secrets_in(word)
        name, assigns, value = word.partition("=")
        if assigns and re.fullmatch(r"[\w.-]+", name) and names_a_secret(name):
            yield value
        elif re.fullmatch(r"--?[\w-]+", before) and names_a_secret(before) and not word.startswith("--"):
            yield word


def secrets_in_command(words: Sequence[str]) -> Iterator[str]:
    """Yield what may be secret in another program's command line, whose flags we do not know.

    >>> sorted(set(secrets_in_command(["sh", "-c", "mysql -psesame shop && ./seed --rows 100 hunter2"])))
    ['hunter2', 'sesame']
    """
    yield from secrets_in_flags(words)
    for before, word in itertools.pairwise(words):
        if re.search(r"\s", word):  # The word may be a shell script or an HTTP header.
            with contextlib.suppress(ValueError):
                if (inner := shlex.split(word)) != [word]:
                    yield from secrets_in_command(inner)
        elif before in ("-u", "--user") and ":" in word:
            yield word.partition(":")[2]
        elif before in ("-p", "-P", "-a", "-w") and not word.startswith("-") and not word.isdecimal():
            yield word
        elif re.fullmatch(r"-p.+", word):
            yield word[2:]
        elif "://" not in word and not os.path.exists(word):  # noqa: PTH110
            yield from filter(looks_random, [re.sub(r"^-[\w-]*=?", "", word).rstrip(";")])


def secrets_in_environment() -> Iterator[str]:
    """Yield the values of variables that are named like secrets, and the secrets in any URLs."""
    for name, value in os.environ.items():
        if names_a_secret(name) and len(value) >= _MIN_GUESSED_LENGTH and not os.path.exists(value):  # noqa: PTH110
            yield value.strip()
        elif "@" in value or "?" in value:
            yield from secrets_in(value)


def without_secrets(document: Any, name: object = "") -> Any:
    """Mask the secrets in a Kubernetes manifest's fields, environment variables, headers and URLs.

    >>> without_secrets({"env": [{"name": "DB_PASSWORD", "value": "x"}], "headers": [["Cookie", "y"]]})
    {'env': [{'name': 'DB_PASSWORD', 'value': '***'}], 'headers': [['Cookie', '***']]}
    """
    match document:
        case {"name": variable, "value": str(value)}:
            return document | {"value": without_secrets(value, variable)}
        case dict():
            return {key: without_secrets(value, key) for key, value in document.items()}
        case [str(header), str(value)] if name == "headers":
            return [header, without_secrets(value, header)]
        case list():
            return [without_secrets(value, name) for value in document]
        case str() if name != "key" and names_a_secret(str(name)):  # A selector's `key` is a label's name.
            return HIDDEN
        case str():
            return Secrets(secrets_in(document)).mask(document)
    return document


def without_keys(path: str) -> str:
    """Mask the long, random segments of a URL's path, which is where webhooks take their key.

    >>> without_keys("/v1/hooks/9f86d081884c7d659a2f/send")
    '/v1/hooks/***/send'
    """
    parts = path.split("/")
    return "/".join(
        HIDDEN if len(part) >= _MIN_PATH_KEY_LENGTH and looks_random(part) else part for part in parts
    )


def program_name(word: str) -> str:
    """Return only the program from a command's first word, which may hold a whole shell line by mistake.

    >>> [program_name(word) for word in ("./reset.sh", "PGPASSWORD=hunter2", "mysql -phunter2")]
    ['./reset.sh', 'PGPASSWORD', 'mysql']
    """
    return word if os.path.exists(word) else re.split(r"[\s=:]", word.strip())[0]  # noqa: PTH110


def repeats_query(text: str, query: str) -> bool:
    """Whether text contains part of a URL's query string, even if it was percent-encoded several times.

    >>> [repeats_query(text, "key=abc") for text in ("/login?next=%2F%3Fkey%3Dabc", "/abc")]
    [True, False]
    """
    parts = [part for part in map(_decoded, query.split("&")) if part]
    values = [value for part in parts if len(value := part.partition("=")[2]) >= _MIN_GUESSED_LENGTH]
    return any(part in _decoded(text) for part in (*parts, *values))


def _decoded(text: str) -> str:
    while (plainer := unquote_plus(text)) != text:
        text = plainer
    return text


def _encodings(value: str) -> Iterator[str]:
    for plain in {value, unquote(value)}:
        data = plain.encode(errors="replace")
        yield from (plain, quote(data), quote(data, safe=""), quote_plus(data), json.dumps(plain)[1:-1])
        yield base64.b64encode(data).decode().rstrip("=")
