"""Draw docs/demo.png, the picture in the README, from the models of a finished demo.

    scotopic demo --out scotopic-demo
    python scripts/demo_picture.py scotopic-demo

It shows the first examples of the demo's report, whether or not they are labelled correctly.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from scotopic.studies.demo import ARM_TITLES, MOVIE_TITLES, SAMPLE
from scotopic.studies.demo_examples import label_dark_examples
from scotopic.studies.demo_movie import denoise_simulated_movie

PICTURE = Path(__file__).parents[1] / "docs/demo.png"
WIDTH, HEIGHT, MARGIN = 1000, 560, 16
EXAMPLES, EXAMPLE_SIDE, FRAME_SIDE, LEFT = 7, 112, 192, 152
GAIN = 4  # The night images themselves look black on most screens.
INK, RIGHT, WRONG = "#1c2024", "#17693a", "#b3261e"


def write(
    page: Image.Image, x: int, y: int, text: str, colour: str = INK, bold: bool = False
) -> None:
    """Write `text` with its top left corner at (x, y)."""
    file = font_manager.findfont(f"DejaVu Sans:weight={'bold' if bold else 'normal'}")
    ImageDraw.Draw(page).text((x, y), text, colour, ImageFont.truetype(file, 18 if bold else 15))


def paste(page: Image.Image, x: int, y: int, picture: NDArray[np.float32], side: int) -> None:
    """Paste a grey picture in 0..1, enlarged without smoothing so that its noise stays visible."""
    image = Image.fromarray((255 * picture).round().astype(np.uint8))
    page.paste(image.resize((side, side), Image.Resampling.NEAREST), (x, y))


def draw_classifiers(page: Image.Image, top: int, folder: Path) -> None:
    """Draw dark test images, each above its true class and the labels of both classifiers."""
    examples = label_dark_examples(SAMPLE, {name: folder / name for name in ARM_TITLES})
    write(
        page,
        MARGIN,
        top,
        f"Classifying in a simulated night (shown {GAIN} times brighter)",
        bold=True,
    )
    lines = [top + 40 + EXAMPLE_SIDE + 24 * line for line in range(3)]
    for y, title in zip(lines, ["true class", *ARM_TITLES.values()], strict=True):
        write(page, MARGIN, y, title)
    for column, example in enumerate(examples[:EXAMPLES]):
        x = LEFT + column * (EXAMPLE_SIDE + 8)
        paste(page, x, top + 34, (GAIN * example.night).clip(0, 1), EXAMPLE_SIDE)
        write(page, x, lines[0], example.true_label)
        for y, label in zip(lines[1:], example.labels.values(), strict=True):
            mark, colour = ("✓", RIGHT) if label == example.true_label else ("✗", WRONG)
            write(page, x, y, f"{mark} {label}", colour)


def draw_movie(page: Image.Image, top: int) -> None:
    """Draw one frame of each version of the movie, above its name and score."""
    movie = denoise_simulated_movie()
    write(page, MARGIN, top, "Denoising a simulated movie, without clean examples", bold=True)
    lines = [top + 40 + FRAME_SIDE + 24 * line for line in range(2)]
    write(page, MARGIN, lines[1], "PSNR")
    for column, (name, frame) in enumerate(movie.brightest_frames().items()):
        x = LEFT + column * (FRAME_SIDE + 21)
        paste(page, x, top + 34, frame, FRAME_SIDE)
        write(page, x, lines[0], MOVIE_TITLES[name])
        if name in movie.scores["psnr"]:
            write(page, x, lines[1], f"{movie.scores['psnr'][name]:.1f} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw the README's picture of the demo.")
    parser.add_argument("folder", type=Path, help="the output folder of `scotopic demo`")
    page = Image.new("RGB", (WIDTH, HEIGHT), "white")
    draw_classifiers(page, MARGIN, parser.parse_args().folder)
    draw_movie(page, 266)
    page.save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
