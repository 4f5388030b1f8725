"""A client for S3, whose credentials, region and endpoint are boto3's own settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

SCHEME = "s3://"
NO_CREDENTIALS = "no AWS credentials were found; set AWS_PROFILE or AWS_ACCESS_KEY_ID"


def new_client(**settings: float) -> Any:
    """Return a boto3 client that retries. `settings` are those of botocore's `Config`, such as timeouts."""
    import boto3
    from botocore.config import Config

    with as_os_error():
        return boto3.Session().client("s3", config=Config(retries={"mode": "standard"}, **settings))


@contextmanager
def as_os_error() -> Iterator[None]:
    """Turn boto3's errors into `OSError`, so that callers handle S3 as they handle a disk."""
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    try:
        yield
    except NoCredentialsError as error:
        raise OSError(NO_CREDENTIALS) from error
    except (BotoCoreError, ClientError) as error:
        raise OSError(" ".join(str(error).split())) from error
