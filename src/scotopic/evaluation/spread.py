"""How scoring shares its chunks of images among processes."""

from collections.abc import Callable, Iterable
from typing import Any

# As `map`, which is one: from the work on a chunk, and all chunks, to the results in order.
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
