import codecs
import json
import lzma
import pickle
from random import Random

import pytest

import wmgym
from tests.language.build import argument, path, program, situation
from wmgym.programs.language import const
from wmgym.programs.program import MAX_FILE_BYTES, ProgramFile

TOOL = program(("default", argument("text"), const("café")), ("delete", path("notes", argument("id"))))
FILE = ProgramFile(target="Tools", tools={"drop": TOOL}, text_errors=True)
OK = ["const", '"ok"']


def with_tool(**fields):
    return json.dumps({"program_version": 1, "tools": {"drop": {"cases": [{"reply": OK}]} | fields}})


def with_case(**fields):
    return with_tool(cases=[{"reply": OK} | fields])


def nested(depth, *head):
    return [*head, nested(depth - 1, *head)] if depth else OK


@pytest.mark.parametrize("name", ["p.json", "p.json.xz", "P.JSON.XZ"])
def test_a_file_gives_back_what_was_written(tmp_path, name):
    FILE.write(tmp_path / name)
    assert ProgramFile.read(tmp_path / name) == FILE
    assert (tmp_path / name).read_bytes().startswith(b"{") == (name == "p.json")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True, ensure_ascii=False).encode(),
    ],
    ids=["bom", "crlf", "utf-16", "reformatted"],
)
def test_a_file_that_an_editor_saved_is_the_same_file(tmp_path, save):
    FILE.write(tmp_path / "p.json")
    (tmp_path / "saved.json").write_bytes(save((tmp_path / "p.json").read_text()))
    saved = ProgramFile.read(tmp_path / "saved.json")
    assert saved == FILE and saved.fingerprint == FILE.fingerprint


BAD_FILES = [
    ("", "Expecting value"),
    (with_case()[:-9], "line 1 column"),
    ("[]", "has no program_version"),
    ("[" * 100_000, "cannot read"),
    ('{"program_version": 2}', "format version is 2"),
    ('{"program_version": 1}', "with the key tools"),
    ('{"program_version": 1, "tools": []}', "tools must be an object"),
    ('{"program_version": 1, "tools": {"drop": 3}}', "'drop' is damaged: a tool must be an object"),
    (with_tool(held_out="9"), "held_out must be a whole number"),
    (with_tool(python=["import os"]), "python must be a text"),
    (with_tool(python="pass", cases=[]), "must have one case"),
    (with_case(confidense=1), "no key 'confidense'"),
    (with_case(confidence=1.5), "from 0 to 1"),
    (with_case(confidence=float("nan")), "from 0 to 1"),
    (with_case(learned="false"), "learned must be true or false"),
    (with_case(reply=["eval", OK]), "no operator 'eval'"),
    (with_case(reply=["add", OK, OK, OK]), "no operator 'add' with 3 operands"),
    (with_case(reply=["add", OK]), "no operator 'add' with 1 operands"),
    (with_case(reply=["var", "run"]), "no variable 'run'"),
    (with_case(reply=["const", "open('x')"]), "JSON text"),
    (with_case(reply=["const", 5]), "JSON text"),
    (with_case(reply=["const", "NaN"]), "not finite"),
    (with_case(reply=["map", OK, OK, OK]), "variable of its item"),
    (with_case(reply=nested(201, "not")), "deeper than 200"),
    (with_case(reply=nested(5, "any", ["var", "item1"], OK)), "over 4 loops"),
    (with_case(effect=["delete", ["var", "arguments"]]), "place in the records"),
    (with_case(when=["delete", ["var", "records"]]), "only the effect"),
]


@pytest.mark.parametrize(("text", "cause"), BAD_FILES, ids=[cause for _, cause in BAD_FILES])
def test_the_error_names_the_file_and_what_is_wrong(tmp_path, text, cause):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(wmgym.DataError, match=rf"p\.json.*{cause}|{cause}.*p\.json"):
        ProgramFile.read(tmp_path / "p.json")


def test_the_deepest_allowed_expression_runs(tmp_path):
    (tmp_path / "p.json").write_text(with_case(reply=nested(200, "template")))
    assert ProgramFile.read(tmp_path / "p.json").tools["drop"].answer(situation({})).observation == "ok"


def test_a_missing_cut_or_oversized_file_is_refused(tmp_path):
    (tmp_path / "cut.xz").write_bytes(lzma.compress(with_case().encode())[:-20])
    (tmp_path / "large.xz").write_bytes(lzma.compress(b" " * 2**20) * (MAX_FILE_BYTES // 2**20 + 1))
    for name, cause in {"none.json": "no program file", "cut.xz": "ended before", "large.xz": "64 MiB"}.items():
        with pytest.raises(wmgym.DataError, match=cause):
            ProgramFile.read(tmp_path / name)


def test_a_file_with_a_random_byte_changed_is_refused_or_runs(tmp_path):
    FILE.write(tmp_path / "p.json")
    content, rng, refused = (tmp_path / "p.json").read_bytes(), Random(0), 0
    for _ in range(500):
        place = rng.randrange(len(content))
        (tmp_path / "p.json").write_bytes(content[:place] + bytes([rng.choice(b'0a",[]\xff')]) + content[place + 1 :])
        try:
            [tool] = ProgramFile.read(tmp_path / "p.json").tools.values()
        except wmgym.DataError:
            refused += 1
        else:
            tool.answer(situation({"notes": {"1": "a"}}, id=1))
    assert 300 < refused < 500


def test_a_program_that_has_run_can_be_pickled():
    call = situation({"notes": {"1": "a"}}, id=1)
    answer = TOOL.answer(call)
    assert answer.patch and pickle.loads(pickle.dumps(TOOL)).answer(call) == answer
