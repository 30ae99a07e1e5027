"""Serves the runner's requests, one JSON object per line."""

import atexit
import faulthandler
import json
import os
import queue
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from nlpbench.worker import READY_LINE
from nlpbench.worker.errors import has_public_message
from nlpbench.worker.messages import ExitRequest, WorkerMessage, deserialize_request
from nlpbench.worker.session import Session


def _open_channel() -> tuple[IO[bytes], IO[bytes]]:
    """Move the channel off the standard streams, which frameworks read and write."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _read_requests(requests: IO[bytes], request_queue: queue.SimpleQueue[bytes]) -> None:
    for line in requests:
        request_queue.put(line)
    # The runner has died. Nothing that this worker started may outlive it.
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _terminate_children(worker_pid: int) -> None:
    """Terminate the children here too, since the runner may be killed right after its `ExitRequest`."""
    if sys.platform != "win32" and os.getpid() == worker_pid:  # not in a fork
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(os.getpid(), signal.SIGTERM)


def _convert_to_json(value: Any) -> Any:
    """Convert an adapter's `value` that is not JSON-serializable."""
    if hasattr(value, "tolist"):  # NumPy and torch numbers
        return value.tolist()
    return {"type": type(value).__name__}


def main() -> None:
    requests, replies = _open_channel()
    atexit.register(_terminate_children, os.getpid())  # the last handler to run
    faulthandler.enable()
    if sys.platform != "win32":
        faulthandler.register(signal.SIGUSR1)
    with suppress(OSError):  # when memory runs out, Linux should kill the worker and not the runner
        Path("/proc/self/oom_score_adj").write_text("1000")

    def send_message(message: WorkerMessage) -> None:
        replies.write(json.dumps(message, default=_convert_to_json).encode() + b"\n")
        replies.flush()

    replies.write(f"\n{READY_LINE}\n".encode())
    request_queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests, request_queue), daemon=True).start()
    session = Session(send_message)
    while not isinstance(request := deserialize_request(json.loads(request_queue.get())), ExitRequest):
        try:
            send_message(session.handle_request(request))
        except BaseException as error:
            traceback.print_exc()
            send_message(
                {
                    "kind": "error",
                    "error_type": type(error).__name__,
                    "message": str(error),
                    "is_public": has_public_message(error),
                }
            )


main()
