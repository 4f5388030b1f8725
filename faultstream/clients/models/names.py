"""Parses the name of a language model given to --model: `bedrock:MODEL[@REGION]` or `openai:MODEL@URL`."""

import os
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from faultstream.errors import InputError

if TYPE_CHECKING:
    from faultstream.clients.models.api import Api

FORMS = "bedrock:MODEL[@REGION] or openai:MODEL@URL"

_NAME_PATTERNS = (
    r"(?P<api>bedrock):(?P<model>[^@\s]+)(?:@(?P<place>[a-z0-9-]+))?",
    r"(?P<api>openai):(?P<model>\S+?)@(?P<place>https?://\S+)",
)


@dataclass(frozen=True)
class ModelName:
    """A model's API, its id, and where it is served."""

    api: str
    model: str
    place: str | None = None
    """A region, or a URL that holds no secret."""

    @classmethod
    def parse(cls, text: str) -> "ModelName":
        """
        >>> ModelName.parse("openai:qwen3:8b@http://localhost:11434/v1")
        ModelName(api='openai', model='qwen3:8b', place='http://localhost:11434/v1')
        """
        found = next(filter(None, (re.fullmatch(form, text.strip()) for form in _NAME_PATTERNS)), None)
        if not found or not text.isprintable():
            shown = re.sub(r"(?s)(//|(?<=@)).*@|[?#].*", "", text)
            raise InputError(f'--model: "{shown}" does not name a model; write {FORMS}')
        name = cls(**found.groupdict())
        if name.api == "openai":
            _check_url(found["place"], f"--model openai:{name.model}")
        return name

    def __str__(self) -> str:
        return f"{self.api}:{self.model}" + (f"@{self.place}" if self.place else "")

    @property
    def arm(self) -> str:
        """The model's label in results. It omits the region or URL, which does not change the model."""
        return f"llm-{self.model}"

    @property
    def server(self) -> str | None:
        """The origin that would be sent the key in FAULTSTREAM_MODEL_KEY, or None for Bedrock."""
        url = urlsplit(self.place or "")
        return f"{url.scheme}://{url.netloc}" if self.api == "openai" else None

    def connect(self) -> "Api":
        """Return the model's API without sending anything, or raise `Unusable`."""
        if self.api == "bedrock":
            from faultstream.clients.models.bedrock import Bedrock, new_client

            return Bedrock(self.model, new_client(self.place))
        from faultstream.clients.models.openai import KEY_VARIABLE, OpenAiCompatible

        return OpenAiCompatible(self.model, str(self.place), os.environ.get(KEY_VARIABLE, ""))


def _check_url(url: str, origin: str) -> None:
    if set(url) & set("@?#"):
        raise InputError(
            f"{origin}: the URL is kept with the results, so it may hold no password or query; "
            "put the key in FAULTSTREAM_MODEL_KEY"
        )
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0:
            return
    except ValueError:
        pass
    raise InputError(f'{origin}: "{url}" is not a URL; write it like http://localhost:8080/v1')
