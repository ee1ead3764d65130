import datetime
import json
import unicodedata

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import write_table

from livlr.extractors.errors import LivlrError
from livlr.pipeline import limits
from livlr.pipeline.datasets.corpus import read_dataset
from livlr.pipeline.datasets.own import time_range
from livlr.pipeline.reading import tidy

HEADER = ["video", "question", "answer", "split", "start"]
ROWS = [
    ["clips/é.mp4", "what, if anything?", "None", "train", "90"],
    ["clips/b.mp4", "кто это?", "007", "val", "1.5"],
    ["clips/c.mp4", "is it?", "true", "test", ""],
    ["clips/d.mp4", "how many?", "2", "test", ""],
]
CLEAN = 'video,question,answer,split,start\nclips/é.mp4,"what, if anything?",None,train,90\n' + "".join(
    ",".join(row) + "\n" for row in ROWS[1:]
)


def joined(separator):
    return "".join(separator.join(row) + "\n" for row in [HEADER, *ROWS])


def read(tmp_path, text, name="questions.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_dataset(tmp_path / name)


SPELLINGS = {
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + joined(";").replace("1.5", "1,5"),
    "tabs.CSV": joined("\t"),
    "tabs.tsv": joined("\t"),
    "header.csv": CLEAN.replace("video,question,answer", " Video , QUESTION,Answer:"),
    "title.csv": "My videos, 2026,,\n\n" + CLEAN,
    "empty-rows.csv": CLEAN.replace("\n", "\n\n,,,,\n"),
    "header-again.csv": CLEAN.replace("clips/c", ",".join(HEADER) + "\nclips/c"),
    "splits.csv": CLEAN.replace("train", "Train").replace("val", "dev").replace("test", "TEST "),
    "validation.csv": CLEAN.replace("val", "validation"),
    "backslashes.csv": CLEAN.replace("/", "\\"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "spaces.csv": CLEAN.replace(",", ", ").replace("is it", "is\u00a0 it\u200b"),
    "exponent.csv": CLEAN.replace("1.5", "1.5E+00"),
    "times.csv": CLEAN.replace("90", "1:30").replace("1.5", "00:00:01.500"),
    "list.json": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS])
    .replace('"true"', "true")
    .replace('"2"', "2")
    .replace('""', "null"),
    "lines.jsonl": "\n\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, name):
    clean = read(tmp_path, CLEAN)
    assert [(q.answer, q.clip.start) for q in clean.questions] == [
        ("None", 90),
        ("007", 1.5),
        ("true", None),
        ("2", None),
    ]
    assert read(tmp_path, SPELLINGS[name], name) == clean


def test_a_workbook_reads_as_it_was_typed(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    for row in (["Title"], [], HEADER, *ROWS):
        sheet.append(row)
    sheet["E4"], sheet["C5"], sheet["E5"], sheet["C6"], sheet["C7"] = datetime.time(1, 30), 7, 1.5, True, 2.0
    sheet["E4"].number_format, sheet["C5"].number_format = "h:mm", "000"
    book.save(tmp_path / "questions.xlsx")
    assert read_dataset(tmp_path) == read(tmp_path, CLEAN)


@given(st.lists(st.text(min_size=1, max_size=20).map(tidy).filter(bool), min_size=1, max_size=4))
def test_any_text_survives_a_table(tmp_path_factory, texts):
    table = write_table(
        tmp_path_factory.mktemp("table") / "q.csv",
        [{"video": "a.mp4", "question": text, "answer": text} for text in texts],
    )
    assert [(q.question, q.answer) for q in read_dataset(table).questions] == [(text, text) for text in texts]


def test_a_typed_cell_may_begin_with_a_quotation(tmp_path):
    dataset = read(tmp_path, 'video\tquestion\na.mp4\t"Hello" is said by whom?\nb.mp4\twhy?\n', "q.tsv")
    assert [q.question for q in dataset.questions] == ['"Hello" is said by whom?', "why?"]


def test_a_name_is_found_as_the_disk_spells_it(tmp_path):
    (on_disk := tmp_path / unicodedata.normalize("NFD", "café 9.41\u202fAM.mov")).touch()
    assert read(tmp_path, "video,question\ncafé 9.41 AM.mov,why?").questions[0].clip.path == on_disk


def test_every_bad_row_is_named(tmp_path):
    rows = {
        "1,a.mp4,fine?,Dog,train,,,dog,cat": None,
        "1,a.mp4,again?,,,,,,": "also that of row 2",
        "2,a.mp4,q?,cow,train,,,dog,cat": "not among its choices",
        "3,a.mp4,q?,dog,holdout,,,,": '"holdout" is not a split',
        '4,a.mp4,q?,dog,,"1,500",,,': '"1,500" is not a time',
        "5,a.mp4,q?,dog,,5,0:03,,": "not after the start",
        "6,,q?,dog,,,,,": "its video is empty",
        "7,http://127.0.0.1/a.mp4,q?,dog,,,,,": "is an address",
        "8,a.mp4,red, or blue?,red,,,,red,blue": "more cells than the header",
        "9,a.mp4,q?,dog,,,,dog,": "or 2 to 100",
        f"10,a.mp4,{'q' * 2001},dog,,,,,": "over the limit of 2,000",
    }
    dataset = read(tmp_path, "\n".join(["id,video,question,answer,split,start,end,Choice 1,choice2", *rows]))
    assert [(q.answer, q.choices) for q in dataset.questions] == [("dog", ("dog", "cat"))]
    for number, (problem, cause) in enumerate(zip(dataset.problems, list(rows.values())[1:], strict=True), 3):
        assert f"questions.csv, row {number}: " in problem and cause in problem


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", CLEAN.encode("cp1252", "replace"), "line 2: the text is not UTF-8"),
        ("q.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("q.csv", "file,question\na,b", 'no column "video". Its columns seem to be: file, question'),
        ("q.csv", "", "has no column"),
        ("q.csv", 'video,question\na,"why?\nb,how?\n', "row 2: a quotation mark"),
        ("q.jsonl", '{"video": "a", "question": "b"}\n{oops}', "line 2: this is not valid JSON"),
        ("q.json", '{"a": 1}', "one list of objects"),
        ("q.xlsx", "not a workbook", "does not open as an Excel workbook"),
        ("q.xls", "old", "is not a table"),
    ],
)
def test_an_unreadable_table_names_its_cause(tmp_path, name, content, message):
    with pytest.raises(LivlrError, match=message):
        read(tmp_path, content, name)


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 10)
    with pytest.raises(LivlrError, match="over the limit"):
        read(tmp_path, CLEAN)


@given(st.integers(0, 36_000_000))
def test_a_time_is_the_same_in_every_notation(milliseconds):
    minutes, rest = divmod(milliseconds, 60_000)
    notations = (
        f"{milliseconds / 1000:.3f}",
        f"{minutes}:{rest / 1000:06.3f}",
        f"{minutes // 60}:{minutes % 60:02}:{rest / 1000:06.3f}",
    )
    assert {time_range(text, None)[0] for text in notations} == {milliseconds / 1000}
