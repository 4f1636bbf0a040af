"""Check what survives denoising, and report it as a page, a JSON file and lines of text."""

from pathlib import Path

from scotopic.reports.pages import render
from scotopic.reports.terminal import print_rows
from scotopic.runs.files import FORMAT, write_atomically, write_json
from scotopic.tasks.denoise import figures
from scotopic.tasks.denoise.job import Job
from scotopic.tasks.denoise.results import DenoiseResults, WrittenFile
from scotopic.tasks.restore.checks import wording
from scotopic.tasks.restore.checks.survival import check_sample


def write_report(path: Path, job: Job, files: list[WrittenFile]) -> DenoiseResults:
    """Run the checks on the job's samples, write the report, and return its results.

    The HTML page is written to `path`, and the results to a JSON file beside it. `files` lists the
    files that were denoised.
    """
    results: DenoiseResults = {
        "format": FORMAT,
        "report": str(path),
        "files": files,
        "checks": [check_sample(sample, job.seed) for sample in job.samples],
        "notes": job.context.notes,
    }
    page = render(
        "denoise/report.html",
        results=results,
        samples=job.samples,
        draw=figures,
        wording=wording,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path.with_suffix(".json"), results)
    write_atomically(path, page)
    return results


def print_results(results: DenoiseResults) -> None:
    """Print each check's table and headline, and the paths of the files that were written."""
    for check in results["checks"]:
        if len(results["checks"]) > 1:
            print(f"{check['name']}:")
        if check["survival"]:
            print_rows(wording.survival_rows(check))
        print(wording.headline(check))
        print(wording.ghost_sentence(check))
    first, *others = results["files"]
    if others:
        print(f"Denoised {len(others) + 1:,} files into {Path(results['report']).parent}")
    else:
        print(f"Denoised: {first['output']}")
        if first["uncertainty"]:
            print(f"Uncertainty: {first['uncertainty']}")
    print(f"Report: {results['report']}")
