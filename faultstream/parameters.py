"""The base class for the parameters of sources and injectors, which keeps their secrets out of messages."""

from collections.abc import Iterator

import msgspec

from faultstream.errors import InputError
from faultstream.redaction import Secrets, looks_random, names_a_secret, secrets_in


class Parameters(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    """An object whose annotated fields are its keys in an experiment file. It may keep other state too.

    A parameter is secret if its name suggests it, like `token` or `api_key`. A URL's password is also secret.
    """

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # The default would show secrets.

    def secret_values(self) -> list[str]:
        return list(secret_values(msgspec.to_builtins(self, enc_hook=str)))

    def mask_secrets(self, text: str) -> str:
        return Secrets(self.secret_values()).mask(text)

    def describe_error(self, error: Exception) -> str:
        """Return an error as one line without secrets, which is safe to log or record."""
        text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return " ".join(Secrets(self.secret_values()).hide(text).split()).removesuffix(":")

    def leaks_secret(self, text: str) -> bool:
        """Whether text holds a secret. A plain word like "postgres" counts only if marked as a secret."""
        marked = set(secrets_in(text))
        return any(each in marked or (looks_random(each) and each in text) for each in self.secret_values())


def is_secret_parameter(name: str) -> bool:
    """Whether a parameter's name suggests a secret. A bare `key` or a `token_url` usually holds none."""
    return names_a_secret(name) and name != "key" and not name.endswith("url")


def secret_values(document: object, is_secret: bool = False) -> Iterator[str]:
    """Yield the secrets at any depth of a parsed document.

    >>> list(secret_values({"url": "redis://:hunter2@db", "auth": {"pin": 1234}, "token_file": "/run/t"}))
    ['hunter2', '1234']
    """
    if isinstance(document, dict):
        for key, value in document.items():
            yield from secret_values(value, is_secret or is_secret_parameter(str(key)))
    elif isinstance(document, list | tuple):
        for value in document:
            yield from secret_values(value, is_secret)
    elif document and not isinstance(document, bool):
        yield from [str(document)] if is_secret else secrets_in(str(document))
