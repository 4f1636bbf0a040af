"""Run one job in its own process, reading it from standard input and answering on output."""

import json
import os
import sys
import threading
from dataclasses import asdict

from scotopic.studies.compare.jobs import Job, attempt

_MOST_CHARACTERS = 300  # So that the answer fits a pipe that is read only after this process ends.


def _end_with_the_parent(pipe: int) -> None:
    """Wait until the parent process closes `pipe` or dies, and then exit at once."""
    while os.read(pipe, 1):  # The pipe closes however the parent ends.
        pass
    os._exit(1)


def main() -> None:
    """Read a job as JSON from standard input, run it, and write its outcome to standard output."""
    job, data = json.loads(sys.stdin.readline())
    # On Windows, a library that looks at standard input as it loads would wait for that read.
    pipe = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    threading.Thread(target=_end_with_the_parent, args=[pipe], daemon=True).start()
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answer:
        # Send anything that a user's method prints to the log.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        ending = attempt(Job(**job), data, progress=True)
        print(ending.message, file=sys.stderr)
        json.dump(asdict(ending) | {"message": ending.message[:_MOST_CHARACTERS]}, answer)


if __name__ == "__main__":
    main()
