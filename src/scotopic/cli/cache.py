"""The `scotopic cache` command, which reports or clears the cache of decoded images."""

from collections.abc import Sequence

from scotopic.cli.parsing import parse, switch

FIELDS = {"clear": switch("Delete all decoded images. They are decoded again when needed.")}


def run(arguments: Sequence[str]) -> None:
    """Delete the cache's stale entries, or all with `--clear`, and print its location and size."""
    values = parse("cache", FIELDS, arguments)
    from scotopic.data.io import cache

    if freed := cache.reclaim(everything=values["clear"]):
        print(f"Freed {cache.format_bytes(freed)}.")
    print(f"{cache.root()} holds {cache.format_bytes(cache.decoded_size())} of decoded images.")
