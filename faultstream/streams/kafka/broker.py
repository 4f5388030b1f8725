"""A Kafka broker's address and credentials, and the names of faultstream's topics."""

import re
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultstream.errors import InputError

if TYPE_CHECKING:
    from faultstream.streams.kafka.iam import IamTokens

# A worker takes what it has fetched in this order. The large topics come last, so they need no buffering.
INPUT_TOPICS = ("runs", "faults", "load", "metrics")
OUTPUT_TOPICS = ("scores", "alerts", "verdicts")
TOPICS = (*INPUT_TOPICS, *OUTPUT_TOPICS, "dead-letter", "checkpoints")
SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "AWS_MSK_IAM")


@dataclass(frozen=True, kw_only=True)
class Broker:
    """The validated `--kafka` options. Importing it loads no Kafka library."""

    address: str
    """HOST:PORT, or several with commas between."""
    prefix: str = "faultstream"
    partitions: int = 6
    """The number of partitions for new topics, used only if none of the topics exists yet."""
    standing_workers: bool = False
    """Whether separate `faultstream worker` processes are running, so that a command starts no worker."""
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    sasl_mechanism: str = "PLAIN"
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for server in self.servers:
            match = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", server)
            if not match or int(match[1]) > 65535:
                shown = server.rpartition("@")[2]
                raise InputError(f'--kafka: "{shown}" is not HOST:PORT; write it like localhost:9092')
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", self.prefix):
            raise InputError(
                f'--topic-prefix: "{self.prefix}" may hold only letters, digits, ".", "_" and "-"'
            )
        if (self.username is None) != (self.password is None):
            raise InputError("--kafka-username and --kafka-password go together")
        if self.uses_iam and self.username is not None:
            raise InputError("--kafka-sasl AWS_MSK_IAM: uses your AWS identity; leave out --kafka-username")

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.address.split(",")]

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    @property
    def standing_group(self) -> str:
        return f"{self.prefix}-workers"

    def own_group(self, name: str) -> str:
        """The name that marks the records for a worker that a command starts for itself."""
        return f"{self.prefix}-own-{name}"

    @property
    def uses_iam(self) -> bool:
        return self.sasl_mechanism == "AWS_MSK_IAM"

    @property
    def identity(self) -> str:
        """Who signs in, for messages."""
        return "your AWS identity" if self.uses_iam else self.username or "this client"

    @cached_property
    def iam_tokens(self) -> "IamTokens | None":
        if not self.uses_iam:
            return None
        from faultstream.streams.kafka.iam import IamTokens

        return IamTokens(self.servers[0])

    @cached_property
    def ssl_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.ca_file or self.cert_file or self.uses_iam):
            return None
        path = self.ca_file
        try:
            context = ssl.create_default_context(cafile=path)
            if path := self.cert_file:
                context.load_cert_chain(path, self.key_file)
        except OSError as error:
            raise InputError(f"{path}: is not a usable PEM certificate: {error.strerror}") from error
        return context

    @property
    def client_options(self) -> dict[str, Any]:
        """The arguments that all of aiokafka's clients share."""
        transport = "SSL" if self.ssl_context else "PLAINTEXT"
        return {
            "bootstrap_servers": self.servers,
            "client_id": "faultstream",
            "security_protocol": f"SASL_{transport}" if self.username or self.uses_iam else transport,
            "ssl_context": self.ssl_context,
            "sasl_mechanism": "OAUTHBEARER" if self.uses_iam else self.sasl_mechanism,
            "sasl_oauth_token_provider": self.iam_tokens,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }
