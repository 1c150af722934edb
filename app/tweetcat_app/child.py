"""A service as a child of `run`: `python -m tweetcat_app.child SERVICE [ARGUMENT]...`.

It stops when its standard input closes. The parent closes it to stop the child, and the system does if the parent
is killed. Standard output is the channel to the parent. The dashboard's arguments are a host and the ports to try.
"""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import IO

from tweetcat.errors import SettingsError, TweetcatError
from tweetcat.runtime.sockets import get_url, open_listener
from tweetcat_app import channel
from tweetcat_app.cli import configure_logging, prepare_process, serve

_STOP_TIMEOUT_SECONDS = 10


def main(service: str, *arguments: str) -> None:
    stdin_fd, parent_pipe = _detach_pipes()
    threading.Thread(target=_stop_when_closed, args=(stdin_fd,), daemon=True).start()
    prepare_process()
    configure_logging()
    try:
        if service == "dashboard":
            arguments = _open_dashboard_port(parent_pipe, *arguments)
        serve([service, *arguments], prog_name="tweetcat serve")
    except (TweetcatError, OSError) as error:
        with suppress(OSError):  # The parent may have exited.
            channel.send_message(parent_pipe, error=str(error))
        sys.exit(1)


def _detach_pipes() -> tuple[int, IO[bytes]]:
    """Move the parent's pipes off standard input and output, so that no library can read or print into them."""
    pipes = os.dup(0), os.fdopen(os.dup(1), "wb", buffering=0)
    null_fd = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_fd, 0)
    os.dup2(null_fd, 1)
    return pipes


def _stop_when_closed(stdin_fd: int) -> None:
    os.read(stdin_fd, 1)
    signal.raise_signal(signal.SIGTERM)
    time.sleep(_STOP_TIMEOUT_SECONDS)
    os._exit(1)


def _open_dashboard_port(parent_pipe: IO[bytes], host: str, *ports: str) -> tuple[str, ...]:
    """Listen, send the URL to the parent, and return the flags that pass the socket to the dashboard."""
    listener = _listen_on_first_free_port(host, [int(port) for port in ports])
    channel.send_message(parent_pipe, address=get_url(host, listener))
    return "--socket-fd", str(listener.detach())


def _listen_on_first_free_port(host: str, ports: list[int]) -> socket.socket:
    for port in ports[:-1]:
        with suppress(SettingsError):
            return open_listener(host, port)
    return open_listener(host, ports[-1])


if __name__ == "__main__":
    main(*sys.argv[1:])
