import csv
import gzip
import io
import json
import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from scotopic import InputError
from scotopic.data.datasets.dataset import RELATED, SOURCE_FILE
from scotopic.data.datasets.groups import split_unit_column
from scotopic.data.splits.related import with_related
from scotopic.runs.files import write_csv

from helpers import labels_of, load_context, read_splits

# Each file is filled with its row's number.
ROWS = [("007", "NA", "train"), ("sub/café.png", "007", "train"), ("sub/b c.png", "Bär", "test")]
CLEAN = "path,label,split\n" + "".join(",".join(row) + "\n" for row in ROWS)
RECORDS = [dict(zip(("path", "label", "split"), row, strict=True)) for row in ROWS]
EXPECTED = {"train": [(0, "NA"), (1, "007")], "test": [(2, "Bär")]}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "sub").mkdir()
    for number, (name, *_) in enumerate(ROWS):
        Image.new("L", (8, 6), number).save(tmp_path / name, "PNG")
    return tmp_path


def pixels_and_labels(data, context=None, **options):
    """Read `data`, and return each image's first pixel value and label, by split."""
    return {
        name: list(
            zip(split.store.pixels[split.rows, 0, 0, 0].tolist(), labels_of(split), strict=True)
        )
        for name, split in read_splits(data, context, **options).items()
    }


def saved(root, content, name="labels.csv"):
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root / name


FORMS = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    **{name: CLEAN.encode(name) for name in ("utf-16-le", "cp1252", "cp850")},
    "macintosh": CLEAN.replace("\n", "\r").encode("mac_roman"),
    "DOS": CLEAN + "\x1a",
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    **{f"delimiter {mark!r}": CLEAN.replace(",", mark) for mark in (";", "\t", "|", " , ")},
    "declared delimiter": "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "title": "Image list, with one label each\n,,\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "backslashes": CLEAN.replace("sub/", ".\\SUB\\"),
    "no suffixes": CLEAN.replace(".png", ""),
    "quoted": "".join(
        f'"{line.replace(",", chr(34) + " , " + chr(34))}"\n' for line in CLEAN.splitlines()
    ),
    "formulas": CLEAN.replace("007", '="007"'),
    "pandas index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "joined": CLEAN.replace("sub/b", "\ufeffpath,label,split\nsub/b"),
    "other names": CLEAN.replace("path,label,split", "File Name,CLASS,Set").replace(
        "test", "Testing"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_csv_file_as_people_save_it_gives_the_clean_files_result(root, form):
    assert pixels_and_labels(saved(root, FORMS[form])) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", "\n".join(map(json.dumps, RECORDS)) + "\n\n"),
        ("a.json", json.dumps(RECORDS, indent=1)),
        ("a.json", json.dumps({k: dict(enumerate(r[k] for r in RECORDS)) for k in RECORDS[0]})),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("a.txt", CLEAN.replace(",", "\t").encode("utf-16")),
    ],
    ids=lambda value: value[:8],
)
def test_other_kinds_of_table(root, name, content):
    assert pixels_and_labels(saved(root, content, name)) == EXPECTED


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        (["кошка", "собака"], "cp1251"),
        (["自動車", "歩行者", "自転車"], "cp932"),
        (["kočka", "žába", "řeka"], "cp1250"),
        (["niño", "camión"], "cp1252"),
        (["niño", "niña"], "cp1252"),
        (["año", "mes"], "cp1252"),
        (["blå", "rød"], "cp1252"),
    ],
)
def test_labels_in_a_code_page_are_read_rightly(root, labels, encoding):
    rows = "".join(f"{name},{label}\r\n" for (name, *_), label in zip(ROWS, labels, strict=False))
    (root / "sub/café.png").rename(root / "sub/c.png")
    content = f"path,label\r\n{rows}".replace("café", "c").encode(encoding)
    assert pixels_and_labels(saved(root, content)) == {"train": list(enumerate(labels))}


def test_parquet_and_the_package_that_it_needs(root, monkeypatch):
    pq.write_table(pa.Table.from_pylist(RECORDS), root / "a.parquet")
    assert pixels_and_labels(root / "a.parquet") == EXPECTED
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        pixels_and_labels(root / "a.parquet")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("ab1,;|\t \"'é", min_size=1).map(str.strip).filter(bool), st.sampled_from(",;\t"))
def test_any_label_that_a_csv_writer_saves_comes_back(root, label, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(
        [("path", "label"), ("007", label)]
    )
    assert pixels_and_labels(saved(root, text.getvalue())) == {"train": [(0, label)]}


@pytest.mark.parametrize("form", ["{}", "{}.0"])
def test_waterbirds_reads_unedited_from_its_folder(root, form):
    rows = [
        f"{n},{row[0]},{form.format(n % 2)},{form.format(n)},1,/b/{n}.jpg"
        for n, row in enumerate(ROWS)
    ]
    saved(
        root, "\n".join(["img_id,img_filename,y,split,place,place_filename", *rows]), "metadata.csv"
    )
    assert pixels_and_labels(root) == {"train": [(0, "0")], "val": [(1, "1")], "test": [(2, "0")]}
    assert read_splits(root)["val"].columns["place"].tolist() == ["1"]


def test_hugging_face_folders_have_a_table_in_each_split_or_one_above(tmp_path):
    for number, split in enumerate(("train", "validation")):
        saved(tmp_path, "file_name,label\n1.png,a", f"{split}/metadata.csv")
        Image.new("L", (4, 4), number).save(tmp_path / split / "1.png")
    assert pixels_and_labels(tmp_path) == {"train": [(0, "a")], "val": [(1, "a")]}
    saved(tmp_path, "file_name,label\ntrain/1.png,b\nvalidation/1.png,c", "metadata.csv")
    assert pixels_and_labels(tmp_path) == {"train": [(0, "b")], "val": [(1, "c")]}


def test_metadata_without_labels_takes_them_from_class_folders(tmp_path):
    for number, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        Image.new("L", (4, 4), number).save(tmp_path / name / "1.png")
    saved(tmp_path, "file_name,camera\na/1.png,x\nb/1.png,y", "metadata.csv")
    assert pixels_and_labels(tmp_path, context := load_context()) == {"train": [(0, "a"), (1, "b")]}
    assert "folder is its class" in context.notes[0]


def test_options_name_other_columns_splits_and_places(root):
    text = CLEAN.replace("path,label,split", "shot,species,fold").replace("train", "1")
    path = saved(root, text.replace("test", "0"), "elsewhere/list.csv")
    columns = {"path_column": "shot", "label_column": "Species", "split_column": "fold"}
    assert (
        pixels_and_labels(path, **columns, split_names=["1", "none", "0"], image_root=root)
        == EXPECTED
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no path column.*it is empty"),
        ("path,label\n", "no rows"),
        ("007,cat\n007,cat\n", "no path column among its headers: '007', 'cat'"),
        ("path,species\n007,cat\n", "no label column.*'species'.*--label-column"),
        ("path,label,class\n007,cat,3\n", "label, class, and any could be the label"),
        ("path,label\n007,\n", "row 2: label is empty"),
        ("Title\n\n" + CLEAN.replace("\n007", "\n"), "row 4: the path is empty"),
        (CLEAN.replace("Bär", "na"), "rows 2, 4: 'NA' and 'na' differ only in case"),
        (CLEAN.replace("Bär", "a,b"), "row 4: it has 4 cells"),
        (CLEAN.replace("NA", '"NA'), "row 2: its quotes do not pair"),
        (CLEAN.replace("test", "tset"), "row 4: split is 'tset'"),
        (CLEAN.replace("train", "1").replace("test", "0"), "'1', '0', which names no split"),
        (CLEAN + "007,cat,train\n", "rows 2, 5: .*007 has the labels NA, cat"),
        (CLEAN + "a.png,NA,train\nb.png,NA,test\n", r"(?s)a.png \(row 5 of.*b.png \(row 6 of"),
        ("path,label\nno.png,a\n", "None of the files.*--image-root"),
        ("path,label,x1,y1,x2,y2\n007,a,3,1,2,2\n", "row 2: the box .* has no area"),
        ("path,label,x1,y1,x2,y2\n007,a,1,1,,2\n", "row 2: the box .* not four"),
        ("path,label,x1,y1,x2,y2\n007,a,20,1,30,2\n", "row 2.*outside its 8×6 pixels"),
        (b"PK\3\4 a workbook", "cut short, locked with a password, or no workbook"),
        (CLEAN.encode("utf-16")[:-1], "cut short"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named_with_its_row(root, content, message):
    with pytest.raises(InputError, match=message):
        pixels_and_labels(saved(root, content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"path": "007", "label": "a"}\n{"path": "007", label}\n', "row 2: this is not valid"),
        ('{"path": "007", "label": null}\n', "row 1: label is empty"),
        ('{"path": "007", "label": ["a", "b"]}\n', "row 1: the label .* is several"),
        ('{"path": "007", "label": "a"\n{"path": "007"}\n', "row 1: this is not valid"),
        ("[1, 2]", "row 1: this is not an object"),
    ],
)
def test_faults_in_json_lines_are_named_with_their_row(root, content, message):
    with pytest.raises(InputError, match=message):
        pixels_and_labels(saved(root, content, "a.jsonl"))


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
def test_a_manifest_past_the_limit_is_refused(root, monkeypatch, name):
    content = (CLEAN + "\n" * 9000).encode()
    saved(root, gzip.compress(content) if name.endswith(".gz") else content, name)
    pq.write_table(pa.Table.from_pylist(RECORDS * 1000), root / "a.parquet")
    monkeypatch.setenv("SCOTOPIC_MAX_MANIFEST_BYTES", "5000")
    with pytest.raises(InputError, match="SCOTOPIC_MAX_MANIFEST_BYTES"):
        pixels_and_labels(root / name)


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("xmin,ymin,xmax,ymax", "2,1,6,4", {}),
        ("bbox_x,bbox_y,bbox_width,bbox_height", "2.0,1,4,3", {}),
        ("x,y,w,h", "0.25,0.1667,0.5,0.4999", {}),
        ("bbox", '"[2, 1, 4, 3]"', {"box_columns": ["bbox", "xywh"]}),
        ("a,b,c,d", "2,1,6,4", {"box_columns": ["a", "b", "c", "d", "xyxy"]}),
    ],
)
def test_a_box_crops_the_upright_image(tmp_path, header, cells, options):
    upright, exif = np.arange(48, dtype=np.uint8).reshape(6, 8), Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "a.png", exif=exif)
    path = saved(tmp_path, f"path,label,{header}\na.png,cat,{cells}\n")
    assert (
        read_splits(path, **options)["train"].store.pixels[0, 0].tolist()
        == upright[1:4, 2:6].tolist()
    )
    assert read_splits(path, box_columns="none")["train"].shape == (1, 6, 8)


def test_a_box_in_shares_may_overshoot_the_edge(root):
    path = saved(root, "path,label,x,y,width,height\n007,cat,0.5,0,0.51,0.5\n")
    assert read_splits(path)["train"].shape == (1, 3, 4)


@pytest.mark.parametrize(("photos", "unit"), [(10, SOURCE_FILE), (3, RELATED), (2, None)])
def test_crops_of_one_photograph_stay_in_one_split(tmp_path, photos, unit):
    rows, context = ["file,label,xmin,ymin,xmax,ymax"], load_context()
    for number in range(photos):
        Image.new("L", (8, 6), number).save(tmp_path / f"{number}.png")
        rows += [f"{number}.png,cat,{left},0,{left + 4},4" for left in (0, 2)]
    split = read_splits(saved(tmp_path, "\n".join(rows)), context)["train"]
    assert split_unit_column(with_related(split, ()), None) == unit
    assert any("Crops of one image" in note for note in context.notes) == bool(unit)


@pytest.mark.parametrize(
    ("name", "header", "cell", "note"),
    [
        ("labels.csv", "path,label", ",cat", "under the split's folder are held out"),
        ("metadata.csv", "path,camera", ",a", "Ignored 2 images that metadata.csv"),
    ],
)
def test_images_that_go_where_one_would_not_expect_are_named(tmp_path, name, header, cell, note):
    folders, context = ("trainval", "test" if name == "labels.csv" else "dog"), load_context()
    for folder in folders:
        (tmp_path / folder).mkdir()
        for number in range(2):
            Image.new("L", (8, 6), number).save(tmp_path / folder / f"{number}.png")
    rows = [header, *(f"{folder}/0.png{cell}" for folder in folders)]
    read_splits(saved(tmp_path, "\n".join(rows), name), context)
    assert any(note in text for text in context.notes)


@pytest.mark.parametrize("cell", ["a b", "a|b", '"b, a"', '"{""choices"": [""a"", ""b""]}"'])
def test_several_labels_in_a_cell_do_not_become_a_class(root, cell):
    content = f"path,label\n007,a\nsub/café.png,b\nsub/b c.png,{cell}\n"
    with pytest.raises(InputError, match="row 4: the label .* is several"):
        pixels_and_labels(saved(root, content))
    assert pixels_and_labels(saved(root, content.replace(f",{cell}", ",a c")))["train"][2] == (
        2,
        "a c",
    )


def test_label_studios_boxes_are_in_per_cent(root):
    pixels = np.zeros((200, 400), np.uint8)
    pixels[100:150, 100:300] = 255
    Image.fromarray(pixels).save(root / "wide.png")
    content = "image,label,x,y,width,height,original_width\nwide.png,a,25,50,50,25,400\n"
    (crop,) = read_splits(saved(root, content))["train"].store.pixels
    assert (crop.shape, crop.min()) == ((1, 50, 200), 255)


@pytest.mark.parametrize("label", ["=1+1", "@a", "-b", "'=c", "'d", '="007"', "-5"])
def test_what_we_write_stays_text_and_reads_back(root, label):
    write_csv(root / "a.csv", [("path", "label"), ("007", label)])
    written = (root / "a.csv").read_text("utf-8").partition("007,")[2].lstrip('"')
    assert written[0] == "'" or label == "-5"
    assert pixels_and_labels(root / "a.csv") == {"train": [(0, label)]}
