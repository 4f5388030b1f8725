"""`--upload`: the flag, the line that says where the results went, and the exit code if they did not."""

import functools
from typing import Any

from faultstream.cli.options import Command, option
from faultstream.cli.terminal import print_line


def upload_option(command: Command) -> Command:
    """Give the command `destination`, which is checked before the command does anything."""

    @option("--upload", metavar="s3://BUCKET/PREFIX", help="Copy recordings and results there.")
    @functools.wraps(command)
    def uploading(upload: str | None, **values: Any) -> Any:
        if not upload:
            return command(destination=None, **values)
        from faultstream.runs.upload import Destination

        destination = Destination(upload)
        destination.check()
        try:
            code = command(destination=destination, **values)
        finally:
            if destination.uploaded:
                print_line(f"Uploaded: {destination.uploaded}")
        # The local files may vanish with the machine, so a failed upload is no success.
        return code or (2 if destination.failed else 0)

    return uploading
