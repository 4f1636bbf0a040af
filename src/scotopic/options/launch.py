"""What `torchrun` tells each of its processes."""

import os
from typing import NamedTuple

from scotopic.errors import InputError


class Launch(NamedTuple):
    rank: int
    size: int
    local_rank: int  # Among those of this machine.


def launched() -> Launch | None:
    """None for a process that is alone."""
    if os.environ.get("WORLD_SIZE", "1") in ("", "1"):
        return None
    try:
        rank, size, _ = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
        if 0 <= rank < size and os.environ["MASTER_ADDR"]:
            return Launch(rank, size, int(os.environ.get("LOCAL_RANK", 0)))
    except (KeyError, ValueError):
        pass
    raise InputError(
        "The variable WORLD_SIZE asks for several processes, but RANK, MASTER_ADDR or MASTER_PORT "
        "is missing or wrong. Start them with torchrun, or unset WORLD_SIZE."
    )


def check_alone(command: str) -> None:
    if os.environ.get("WORLD_SIZE", "1") not in ("", "1"):
        raise InputError(
            f"Only train runs in several processes. Start {command} without torchrun, "
            "and with the variable WORLD_SIZE unset."
        )
