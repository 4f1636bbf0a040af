"""`predict` in a camera's pipeline: a detector's boxes, bursts and sorting."""

import csv
import json
from datetime import datetime

import numpy as np
import pytest
from PIL import ExifTags, Image

import scotopic
from scotopic.cli import main
from scotopic.data.datasets.dataset import SOURCE_FILE
from scotopic.data.datasets.layouts import list_data
from scotopic.data.splits.capture_times import exif_times
from scotopic.inference.formats import Answer
from scotopic.tasks.classify.bursts import Capture, judge_bursts
from scotopic.tasks.classify.sorting import sort_files

from helpers import CLASSES, load_context, pictures, write_video

IMAGES, LABELS = pictures(4, seed=5)
CROPS = [IMAGES[np.asarray(LABELS) == label][0] for label in range(3)]  # Each is 12×9.
LEFT, RIGHT = [0, 0, 0.5, 1], [0.5, 0, 0.5, 1]


def write_frame(path, *labels, second=None, serial="A"):
    """Write the crops of these `labels` side by side."""
    exif = Image.Exif()
    if second is not None:
        exif[ExifTags.IFD.Exif] = {
            ExifTags.Base.DateTimeOriginal: f"2024:05:01 03:00:{second:02}",
            ExifTags.Base.BodySerialNumber: serial,
        }
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.hstack([CROPS[label] for label in labels])).save(path, exif=exif)


def box(bbox, conf=0.9, category="1", **more):
    return {"category": category, "conf": conf, "bbox": bbox, **more}


def write_detections(folder, images, **more):
    categories = {"1": "animal", "2": "person"}
    document = {"info": {"format_version": "1.4"}, "detection_categories": categories}
    (folder / "md.json").write_text(json.dumps(document | {"images": images} | more))
    return folder / "md.json"


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def alone(trained):
    """Return the predictions for each crop by itself."""
    rows = scotopic.predict(trained, CROPS, top=3)
    assert [row.label for row in rows] == list(CLASSES)
    return rows


@pytest.fixture
def card(tmp_path):
    for name in "abc":
        write_frame(tmp_path / f"card/site/{name}.png", 0, 2)
    images = [
        {"file": "site\\a.png", "detections": [box(LEFT), box(LEFT, 0.05), box([0.5, 0, 0.7, 1])]},
        {"file": "site/b.png", "detections": [box(LEFT, 0.1)], "note": {"mine": [1.5, None]}},
        {"file": "site/c.png", "detections": [box(LEFT, 0.7, "2"), box(RIGHT), box(LEFT, 1, "9")]},
    ]
    return write_detections(tmp_path / "card", images, classification_categories={"0": "fox"})


def test_each_box_gets_the_label_of_its_crop(trained, alone, card, tmp_path):
    rows = scotopic.predict(trained, card, tmp_path / "out.csv", top=2, probabilities=True)
    assert [(row.path[-5:], row.label, row.box) for row in rows] == [
        ("a.png", CLASSES[0], (0, 0, 12, 9)),
        ("a.png", CLASSES[2], (12, 0, 24, 9)),
        ("b.png", "empty", None),
        ("c.png", "person", (0, 0, 12, 9)),
        ("c.png", CLASSES[2], (12, 0, 24, 9)),
    ]
    expected = [alone[0].confidence, alone[2].confidence, 0.9, 0.7, alone[2].confidence]
    assert [row.confidence for row in rows] == pytest.approx(expected, abs=1e-4)
    person = read_rows(tmp_path / "out.csv")[3]
    assert (person["detected_as"], person["label_2"], person["p_top"]) == ("person", "", "")
    rows = scotopic.predict(trained, card, min_detection=0.08, detector_classes=["person"])
    assert [row.label for row in rows] == ["animal"] * 3 + [CLASSES[0], "animal"]


def test_the_file_comes_back_with_everything_else_intact(trained, alone, card, tmp_path):
    scotopic.predict(trained, card, tmp_path / "out.json", top=3)
    before, after = (json.loads(path.read_bytes()) for path in (card, tmp_path / "out.json"))
    names = after["classification_categories"]
    assert names == {"0": "fox", **dict(zip("123", CLASSES, strict=True)), "4": "person"}
    boxes = [box for image in after["images"] for box in image["detections"]]
    tops = [[(names[n], p) for n, p in box.pop("classifications", ())] for box in boxes]
    assert [len(top) for top in tops] == [3, 0, 3, 0, 1, 3, 0]
    assert dict(tops[0]) == pytest.approx(dict(alone[0].top), abs=2e-4)
    assert after["info"].pop("classifier") == "scotopic"
    assert after | {"classification_categories": {"0": "fox"}} == before
    with pytest.raises(scotopic.InputError, match="write over the input"):
        scotopic.predict(trained, card, card, overwrite=True)


@pytest.mark.parametrize("out", ["out.csv", "out.json"])
def test_faults_are_named_and_the_rest_is_labelled(trained, tmp_path, out):
    write_frame(tmp_path / "a.png", 0, 1)
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    images = [
        {"file": "gone.png", "detections": []},
        {"file": "failed.png", "failure": "Failure image access"},
        {"file": "cut.png", "detections": [box(LEFT)]},
        {"file": "a.png", "detections": [box([12, 0, 12, 9]), box(RIGHT)]},
        {"file": "a.png", "detections": []},
    ]
    with pytest.raises(scotopic.InputError) as raised:
        scotopic.predict(trained, write_detections(tmp_path, images), tmp_path / out)
    for words in ("gone.png", "Failure image access", "cut.png", "outside the frame", "again"):
        assert words in str(raised.value)
    if out == "out.csv":
        assert [row["label"] for row in read_rows(tmp_path / out)] == [CLASSES[1]]
    else:
        assert (tmp_path / out).read_text().count('"classifications"') == 1


def test_a_box_in_a_video_is_cut_from_its_frame(trained, tmp_path):
    pytest.importorskip("av")
    frames = [np.hstack([CROPS[n % 3]] * 2).repeat(4, 0).repeat(4, 1) for n in range(40)]
    write_video(tmp_path / "clip.mp4", np.stack(frames), rate=30)
    boxes = [box(LEFT, frame_number=number) for number in range(40)]
    image = {"file": "clip.mp4", "frame_rate": 30, "detections": boxes}
    rows = scotopic.predict(trained, write_detections(tmp_path, [image]))
    assert [row.label for row in rows] == [CLASSES[n % 3] for n in range(40)]


@pytest.mark.parametrize("indexed", [False, True])
def test_coco_results_make_the_round_trip(trained, tmp_path, indexed):
    write_frame(tmp_path / "007.png", 0, 1)
    write_frame(tmp_path / "other.png", 2, 2)
    results = [
        {"image_id": 7, "category_id": 5, "bbox": [12, 0, 20, 9], "score": 0.1, "area": 108},
        {"image_id": 7, "category_id": 5, "bbox": [0, 0, 12, 9], "score": 0.01},
    ]
    (tmp_path / "found.json").write_text(json.dumps(results))
    if indexed:
        results[0]["file_name"] = results[1]["file_name"] = "other.png"
        (tmp_path / "found.json").write_text(json.dumps(results))
        images = [{"id": 7, "file_name": "other.png"}, {"id": 8, "file_name": "007.png"}]
        index = {"images": images, "categories": [{"id": 40, "name": CLASSES[2]}]}
        (tmp_path / "instances.json").write_text(json.dumps(index))
    out = tmp_path / "out/labelled.json"
    rows = scotopic.predict(trained, tmp_path / "found.json", out, min_detection=0.05)
    assert [row.label for row in rows] == ([CLASSES[2], "empty"] if indexed else [CLASSES[1]])
    assert rows[0].box == (12, 0, 24, 9)
    first, second = json.loads(out.read_bytes())
    assert first == results[0] | {
        "category_id": 40 if indexed else 2,
        "detector_category_id": 5,
        "category_name": rows[0].label,
        "category_score": round(rows[0].confidence, 4),
    }
    assert second["category_id"] == -1


def test_coco_results_without_a_box_say_so(trained, tmp_path):
    (tmp_path / "results.json").write_text("[ ]\n")
    with pytest.raises(scotopic.InputError, match="the detector found no boxes"):
        scotopic.predict(trained, tmp_path / "results.json")


def test_yolo_predictions_make_the_round_trip(trained, tmp_path):
    for name in "ab":
        write_frame(tmp_path / f"card/{name}.png", 2, 1)
    (folder := tmp_path / "predict/labels").mkdir(parents=True)
    lines = ["7 0.25 0.5 0.5 1 0.91 3", "7 0.75 0.5 0.5 1 0.8 4", "0 0.5 0.5 0.2 0.2 0.1 5"]
    (folder / "a.txt").write_text("\n".join(lines))
    with pytest.raises(scotopic.InputError, match="Give --image-root"):
        scotopic.predict(trained, folder)
    options = {"image_root": tmp_path / "card", "min_detection": 0.5}
    rows = scotopic.predict(trained, folder, tmp_path / "out", **options)
    assert [row.label for row in rows] == [CLASSES[2], CLASSES[1], "empty"]
    written = (tmp_path / "out/a.txt").read_text().splitlines()
    assert written == [new + line[1:] for new, line in zip("213", lines, strict=True)]
    assert (tmp_path / "out/classes.txt").read_text().splitlines() == [*CLASSES, "unlabelled 0"]
    with pytest.raises(scotopic.InputError, match="write over the input"):
        scotopic.predict(trained, folder, folder, overwrite=True, **options)


@pytest.mark.parametrize("table", [False, True])
def test_training_gives_each_box_the_label_of_its_image(tmp_path, table):
    animal, person = box(LEFT), box(RIGHT, category="2")
    boxes = {
        "deer/a.png": [animal, box(RIGHT), box(RIGHT, 0.1)],
        "deer/b.png": [animal, person],
        "deer/c.png": [],
        "Person/d.png": [animal, person],
    }
    for name in boxes:
        write_frame(tmp_path / name, 0, 1)
    if table:
        lines = (f"{name},{name.partition('/')[0].replace('deer', 'elk')}\n" for name in boxes)
        (tmp_path / "labels.csv").write_text("path,label\n" + "".join(lines))
    (tmp_path / "predicted.csv").write_text("path,label,confidence\ndeer/a.png,fox,1\n")
    file = write_detections(tmp_path, [{"file": k, "detections": v} for k, v in boxes.items()])
    listing = list_data(file, context := load_context())[1]["train"]
    rows = zip(listing.images.files, listing.labels, listing.columns[SOURCE_FILE], strict=True)
    crops = sorted(
        (f.path[-5], f.box.left, listing.classes[label], image) for f, label, image in rows
    )
    deer = "elk" if table else "deer"
    expected = [("a", 0, deer), ("a", 0.5, deer), ("b", 0, deer), ("d", 0.5, "Person")]
    assert [row[:3] for row in crops] == expected
    assert crops[0][3] == crops[1][3] != crops[2][3]
    assert any("Left out 1 images" in note for note in context.notes)


def test_a_burst_gets_the_mean_of_its_frames(trained, alone, tmp_path):
    frames = {  # Each has its label, its second and its camera.
        "x/0.png": (0, 0, "A"),
        "x/1.png": (1, 1, "B"),
        "x/2.png": (2, 30, "A"),
        "x/3.png": (2, 8, "A"),
        "x/4.png": (0, 4, "A"),
        "x/5.png": (0, None, "A"),
        "y/0.png": (1, 0, "A"),
    }
    for name, (label, second, serial) in frames.items():
        write_frame(tmp_path / "card" / name, label, second=second, serial=serial)
    rows = scotopic.predict(trained, tmp_path / "card", tmp_path / "out.csv", bursts=5)
    assert [row.burst.number for row in rows] == [1, 2, 3, 1, 1, 4, 5]
    mean = np.mean([dict(alone[label].top)[CLASSES[0]] for label in (0, 2, 0)])
    burst, line = rows[3].burst, read_rows(tmp_path / "out.csv")[3]
    assert (burst.label, burst.confidence) == (CLASSES[0], pytest.approx(mean, abs=1e-4))
    assert (burst.start, burst.frames) == (datetime(2024, 5, 1, 3), 3)
    assert (line["time"], line["camera"]) == ("2024-05-01 03:00:08", str(tmp_path / "card/x"))
    assert (line["label"], line["burst_label"]) == (CLASSES[2], CLASSES[0])
    assert [line[f"count_{name}"] for name in CLASSES] == ["1", "0", "0"]

    table = tmp_path / "card/list.csv"
    table.write_text("path,visit\nx/0.png,a\nx/1.png,\nx/2.png,\nx/3.png,a\ny/0.png,a\n")
    rows = scotopic.predict(trained, table, burst_column="visit")
    assert [row.burst.number for row in rows] == [1, 2, 3, 1, 4]


def test_a_burst_counts_the_most_that_one_frame_shows(trained, tmp_path):
    detections = [[box(LEFT)], [box(LEFT), box(RIGHT)], [], [box(LEFT, 0.6, "2")], [], []]
    images = []
    for number, (boxes, visit) in enumerate(zip(detections, "aaabbc", strict=True)):
        write_frame(tmp_path / f"{number}.png", 1, 1)
        images.append({"file": f"{number}.png", "detections": boxes, "seq_id": visit})
    rows = scotopic.predict(trained, write_detections(tmp_path, images), burst_column="seq_id")
    assert {row.burst.number: (row.burst.label, row.burst.counts) for row in rows} == {
        1: (CLASSES[1], {CLASSES[1]: 2}),
        2: ("person", {"person": 1}),
        3: ("empty", {}),
    }


def test_frames_that_the_model_calls_empty_do_not_outvote_an_animal():
    labels = ["empty", "fox", "empty"]
    rows = [
        (Answer(f"{n}", np.zeros(1)), scotopic.Prediction(f"{n}", x, 1))
        for n, x in enumerate(labels)
    ]
    for _, row in rows:
        row.trusted, row.reason = None, ""
    captures = {answer.name: Capture(1, "", None) for answer, _ in rows}
    judge_bursts(rows, captures, lambda answers: rows[int(answers[0].name)][1])
    assert (rows[0][1].burst.label, rows[0][1].burst.counts) == ("fox", {"fox": 1})


def test_times_are_found_where_videos_and_pictures_alternate(tmp_path):
    write_frame(tmp_path / "a.png", 0, second=1)
    times = exif_times([str(tmp_path / "a.mp4"), str(tmp_path / "a.png")] * 130)
    assert np.isfinite(times["seconds"]).sum() == 130


@pytest.mark.parametrize("link", [[], ["--link"]])
def test_files_are_sorted_by_their_labels(trained, card, tmp_path, link, capsys):
    command = ["predict", str(trained.folder), str(card), "--sort", str(tmp_path / "sorted"), *link]
    assert main([*command, "--out", str(tmp_path / "out.csv")]) == 0
    expected = {
        f"{'untrusted' if row.get('reason') else row['label']}/{row['path'][-5:]}"
        for row in read_rows(tmp_path / "out.csv")
    }
    files = {f"{file.parts[-3]}/{file.name}": file for file in tmp_path.glob("sorted/*/site/*")}
    assert files.keys() == expected >= {"empty/b.png", "person/c.png"}
    assert files["empty/b.png"].read_bytes() == (card.parent / "site/b.png").read_bytes()
    assert files["empty/b.png"].is_symlink() == bool(link)
    originals = {file.name for file in files.values()}
    assert f"{len(originals)} files into {tmp_path / 'sorted'}" in capsys.readouterr().err
    assert main([*command, "--out", str(tmp_path / "again.csv"), "--overwrite"]) == 2


def test_a_label_cannot_lead_out_of_the_folder_or_share_one(tmp_path):
    labels = ["..", "../up", "/etc", "C:\\x", "<b>", "nul", "Untrusted", "a/b", "a_b", " ", None]
    for folder in "xy":
        write_frame(tmp_path / "card" / folder / "1.png", 0)
    pairs = [(str(file), label) for file in tmp_path.glob("card/*/*") for label in labels]
    sort_files(pairs, tmp_path / "sorted", tmp_path / "card", pytest.fail, link=False)
    assert len({folder.name.casefold() for folder in tmp_path.glob("sorted/*")}) == len(labels)
    assert len([*tmp_path.glob("sorted/*/[xy]/1.png")]) == len([*tmp_path.rglob("1.png")]) - 2 == 22


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ("card", {"sort": "card/sorted"}, "lies inside"),
        ("card", {"link": True}, "--link is for sorting"),
        ("card", {"min_detection": 0.5}, "for a detector's output"),
        ("card/site", {"burst_column": "visit"}, "needs a table"),
        ("card/md.json", {"burst_column": "visit"}, "has the field"),
        ("card/md.json", {"detector_classes": ["animl"]}, "animal"),
        ("card/md.json", {"bursts": 5, "out": "out.json"}, "columns of the table"),
        ("card/md.json", {"image_root": "."}, "None of the images"),
        (["card/md.json", "card"], {}, "a call of its own"),
        (CROPS[0], {"bursts": 5}, "needs a path"),
    ],
)
def test_options_that_cannot_work_are_refused(trained, card, monkeypatch, given, options, message):
    monkeypatch.chdir(card.parents[1])
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.predict(trained, given, **options)


def test_the_summary_keeps_the_models_labels_apart_from_the_detectors(
    trained, card, tmp_path, capsys
):
    assert main(["predict", str(trained.folder), str(card), "--out", str(tmp_path / "a.csv")]) == 0
    assert capsys.readouterr().out.splitlines()[:3] == [
        f"Labelled 3 of 4 boxes in 2 frames: {CLASSES[2]} (2), {CLASSES[0]} (1).",
        "1 box kept the detector's category: person (1). --detector-classes chooses the "
        "categories that the model labels.",
        "1 frame had no box, and got the label empty.",
    ]
