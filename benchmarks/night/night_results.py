"""Read and write the results of the night benchmarks, with one line of JSON for each run."""

import json
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parents[1] / "results" / "night.jsonl"


def rows_of(path: Path, **wanted: Any) -> list[dict[str, Any]]:
    rows = map(json.loads, path.read_text("utf-8").splitlines()) if path.exists() else ()
    return [row for row in rows if wanted.items() <= row.items()]


def add_row(path: Path, row: dict[str, Any]) -> None:
    line = json.dumps({k: round(v, 4) if isinstance(v, float) else v for k, v in row.items()})
    print(line, flush=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(line + "\n")
