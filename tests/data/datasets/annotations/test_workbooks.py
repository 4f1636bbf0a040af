import datetime
import zipfile

import openpyxl
import pytest

from scotopic import InputError

from helpers import labels_of

HEADER = ["path", "label"]


def workbook(scene, change=lambda book: None, **sheets):
    scene.frames("007.png", "b.png", "c.png")
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(scene.root / "labels.xlsx")
    return scene.root / "labels.xlsx"


def labels(scene):
    return {name: labels_of(split) for name, split in scene.splits().items()}


def test_cells_are_read_as_a_person_sees_them(scene):
    rows = [
        ["Image list"],
        [],
        [None, *HEADER, "taken"],
        [None, 7, "007", datetime.date(2020, 1, 2)],
        [],
        [None, "b.png", 3, datetime.datetime(2020, 1, 2, 3, 4)],
        [None, "c.png", "NA", 0.1 + 0.2],
    ]
    workbook(scene, Notes=[["Read me", "first"], ["a", "b"]], Labels=rows)
    split = scene.splits()["train"]
    assert labels_of(split) == ["007", "3", "NA"]
    assert split.store.images.name(0).endswith("007.png")
    assert split.columns["taken"].tolist() == ["2020-01-02", "2020-01-02 03:04:00", "0.3"]


def test_sheets_are_splits_or_parts_of_one_list(scene):
    first, second = [HEADER, ["007", "a"]], [HEADER[::-1], ["b", "b.png"]]
    workbook(scene, Train=first, Test=second)
    assert labels(scene) == {"train": ["a"], "test": ["b"]}
    workbook(scene, north=first, south=second)
    assert scene.splits()["train"].columns["sheet"].tolist() == ["north", "south"]
    workbook(scene, lambda book: setattr(book["old"], "sheet_state", "hidden"), a=first, old=second)
    assert labels(scene) == {"train": ["a"]}
    workbook(scene, everything=first, test=second)
    with pytest.raises(InputError, match="sheets everything, test"):
        labels(scene)


def test_a_merged_label_spans_its_rows_and_a_gap_is_named(scene):
    rows = [HEADER, ["007", "a"], ["b.png"], ["c.png", "b"]]
    workbook(scene, lambda book: book["one"].merge_cells("B2:B3"), one=rows)
    assert labels(scene) == {"train": ["a", "a", "b"]}
    workbook(scene, one=[HEADER, ["007", "a"]], two=rows)
    assert labels(scene) == {"train": ["a", "a", "b"]}
    notes = scene.context.notes
    assert any("as unlabelled frames: labels.xlsx, sheet two, row 3" in note for note in notes)


def test_a_workbook_cut_short_is_named(scene):
    path = workbook(scene, one=[HEADER, ["007", "a"]])
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="labels.xlsx is cut short"):
        labels(scene)


@pytest.mark.parametrize("bomb", ["padding", "shared text", "far cell"])
def test_a_small_file_that_unfolds_past_the_limit_is_refused(scene, monkeypatch, bomb):
    rows = [HEADER, *[["007", "a"]] * 200]
    path = workbook(
        scene, lambda book: bomb == "far cell" and book["one"].cell(999, 999, 1), one=rows
    )
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    if bomb == "padding":
        parts["xl/worksheets/sheet1.xml"] += b" " * 2_000_000
    if bomb == "shared text":
        parts["xl/sharedStrings.xml"] = b"<sst><si><t>%s</t></si></sst>" % (b"a" * 30_000)
        cells = b'<row><c t="s"><v>0</v></c></row>' * 200
        parts["xl/worksheets/sheet1.xml"] = (
            b"<worksheet><sheetData>%s</sheetData></worksheet>" % cells
        )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    monkeypatch.setenv("SCOTOPIC_MAX_MANIFEST_BYTES", "1e6")
    with pytest.raises(InputError, match="SCOTOPIC_MAX_MANIFEST_BYTES"):
        labels(scene)


def test_a_table_that_contradicts_the_folders_beside_it_is_not_passed_over(scene):
    names = ["north/1.png", "north/2.png", "south/1.png", "south/2.png"]
    scene.frames(*names)
    workbook(scene, one=[HEADER, *zip(names, "abab", strict=True)])
    with pytest.raises(InputError, match="labels.xlsx gives the images other labels"):
        labels(scene)
    assert scene.splits(label_column="none")["train"].classes == ("north", "south")
    workbook(scene, one=[HEADER, *zip(names, "0011", strict=True)])
    assert scene.splits()["train"].classes == ("north", "south")


def test_an_opendocument_sheet_is_read_without_its_padding(scene):
    def cell(value):
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        text = f"<text:p>{value}</text:p>"
        return f'<table:table-cell office:value-type="{kind}">{text}</table:table-cell>'

    scene.frames("a.png", "b.png")
    padding = '<table:table-cell table:number-columns-repeated="1022"/>'
    rows = (HEADER, ["a.png", "007"], ["b.png", 3])
    sheet = "".join(
        f"<table:table-row>{''.join(map(cell, row))}{padding}</table:table-row>" for row in rows
    )
    with zipfile.ZipFile(scene.root / "labels.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="one">{sheet}</table:table>')
    assert labels(scene) == {"train": ["007", "3"]}
