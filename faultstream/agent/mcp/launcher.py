"""Starts a stdio MCP server whose messages go through the process that listens on a Unix socket.

    python -I -S launcher.py SOCKET COMMAND...

It hands its standard input and output to that process, and then becomes the server. The server thus has the
environment, the folder and the process id that the client gave it. To start quickly, it imports little.
"""

import os
import signal
import socket
import sys


def main(path: str, *command: str) -> None:
    server_reads, relay_writes = os.pipe()
    relay_reads, server_writes = os.pipe()
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(path)
            socket.send_fds(connection, [b"."], [0, 1, relay_reads, relay_writes])
            if not connection.recv(1):
                raise ConnectionResetError
    except OSError:
        sys.exit("This command line works only while the Faults that made it is open.")
    os.dup2(server_reads, 0)
    os.dup2(server_writes, 1)
    # Python ignores these, and the server would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"The MCP server's command cannot be run: {error.strerror}")


if __name__ == "__main__":
    main(*sys.argv[1:])
