"""Put the results of the checks into sentences and a table."""

from scotopic.runs.signal_checks import SignalCheck, Survival

_FAITHFUL = 0.8  # Below this share, the headline advises against measuring amplitudes.


def headline(check: SignalCheck) -> str:
    """Return the report's headline, which says how much of a typical signal survives denoising."""
    if not check["survival"]:
        return "Too few pixels were measured to tell how much of a signal survives."
    row = check["survival"][0]
    if check["kind"] == "movie":
        signal = (
            f"A transient of {row['strength']:.0%} ΔF/F ({row['over_noise']:.1f} times the noise), "
            f"{row['size']} pixels wide and decaying in {_frames(row['decay'])},"
        )
    else:
        signal = f"A spot of {row['size']} pixels, {row['strength']:g} times as high as the noise,"
    smallest = min(check["survival"], key=lambda other: (_unlike(other, row), other["size"]))
    small = ""
    if smallest["size"] < row["size"]:
        small = f", and one of {smallest['size']} pixels keeps {smallest['kept']:z.0%}"
    advice = ""
    if row["kept"] < _FAITHFUL:
        advice = " Denoising shrinks such signals, so measure their amplitudes in the input."
    return f"{signal} keeps {row['kept']:z.0%} of its amplitude{small}.{advice}"


def _unlike(first: Survival, second: Survival) -> bool:
    """Return whether two test signals differ in strength or in decay."""
    return (first["strength"], first["decay"]) != (second["strength"], second["decay"])


def ghost_sentence(check: SignalCheck) -> str:
    """Return a sentence on how much of the structures erased from the input reappeared."""
    if check["ghosts"] is None:
        return (
            "Nothing stands out enough from the noise to check for ghosts, which are structures "
            "that reappear after being erased from the input."
        )
    if (share := check["ghosts"]) < 0:
        return f"Structures that were removed leave dark marks of {-share:.1%} of their contrast."
    return f"Structures that were removed leave ghosts of {share:.1%} of their contrast."


def survival_rows(check: SignalCheck) -> list[list[str]]:
    """Return the rows of the table of how much of each test signal was kept, with a header.

    A movie has a row for each size and strength, and a column for each decay time. A picture has a
    row for each size, and a column for each strength.
    """
    is_movie, cells = check["kind"] == "movie", dict[str, dict[str, str]]()
    for row in sorted(
        check["survival"], key=lambda row: (row["size"], row["strength"], row["decay"])
    ):
        if is_movie:
            title = f"{row['size']} pixels, {row['strength']:.0%} ΔF/F"
            column = _frames(row["decay"])
        else:
            title, column = f"{row['size']} pixels", f"{row['strength']:g} × the noise"
        cells.setdefault(title, {})[column] = _share(row)
    columns = {name for row in cells.values() for name in row}
    ordered = sorted(columns, key=lambda name: float(name.split()[0]))
    rows = [[title, *(row.get(name, "") for name in ordered)] for title, row in cells.items()]
    return [["kept, by decay" if is_movie else "kept, by height", *ordered], *rows]


def _share(row: Survival) -> str:
    """Format the percentage that was kept, with its standard error if that is known."""
    error = row["standard_error"]
    return f"{row['kept']:z.0%}" if error is None else f"{row['kept']:z.0%} ±{100 * error:.0f}"


def _frames(count: int) -> str:
    return "1 frame" if count == 1 else f"{count} frames"
