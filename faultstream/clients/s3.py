"""A client for S3, whose credentials, region and endpoint are boto3's own settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

SCHEME = "s3://"


def new_client(**settings: float) -> Any:
    import boto3
    from botocore.config import Config

    with as_os_error():
        return boto3.Session().client("s3", config=Config(retries={"mode": "standard"}, **settings))


@contextmanager
def as_os_error() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    try:
        yield
    except NoCredentialsError as error:
        raise OSError("no AWS credentials were found; set AWS_PROFILE or AWS_ACCESS_KEY_ID") from error
    except (BotoCoreError, ClientError) as error:
        raise OSError(" ".join(str(error).split())) from error
