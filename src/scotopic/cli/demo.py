"""The `scotopic demo` command, which shows a night classifier and the denoiser at work."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import optional, parse, switch
from scotopic.runs.folder import REPORT

FIELDS = {
    "out": optional(Path, "DIR", "The output folder. Default: a new folder named scotopic-demo."),
    "overwrite": switch("Replace the demo in DIR."),
}


def run(arguments: Sequence[str]) -> None:
    values = parse("demo", FIELDS, arguments)
    from scotopic.studies.demo import ARM_TITLES, MOVIE_TITLES, demo

    folder, results = demo(**values)
    night = results["difference"]["group"]
    print(f"\n{'Accuracy on Fashion-MNIST':<28}{'by day':>8}{'at night':>10}")
    for name, arm in results["arms"].items():
        groups = arm["test"]["groups"]
        print(
            f"  {ARM_TITLES[name]:<26}{groups['0']['value']:>8.1%}{groups[night]['value']:>10.1%}"
        )
    print("\nMovie quality (PSNR, higher is better)")
    for name, decibels in results["denoising"]["psnr"].items():
        print(f"  {MOVIE_TITLES[name]:<26}{decibels:>5.1f} dB")
    print("\nThe night, the movie and its noise are simulated.")
    print(f"Report with pictures: {folder / REPORT}")
