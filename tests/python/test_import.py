"""`inferrel index --import`, on records as JSON Lines."""

import json

import pytest
from index.samples import INDEX, TEXTS, contents, write_files
from support.program import inferrel, refusal


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "library", TEXTS)


@pytest.fixture
def records(package, embedder_path, folder):
    return package.Model(embedder_path)._native.index_records(folder, [*TEXTS, "absent.txt"])


def test_what_changed_since_is_brought_up_to_date(embedder_path, folder, records, tmp_path):
    assert "absent.txt" in json.loads(records.splitlines()[-1])["error"]
    write_files(folder, {"owls.txt": "Owls sleep by day.", "new.txt": "New"})
    (folder / "notes/kettle.md").rename(folder / "kettle.md")
    report = json.loads(inferrel("index", embedder_path, folder, "--import", "-", stdin=records))
    del report["index"]
    assert report == {"imported": 3, "unchanged": 1, "reused": 1, "dropped": 1, "embedded": 2, "skipped": 0}
    inferrel("index", embedder_path, folder, "--index", tmp_path / "local.sqlite")
    assert contents(folder / INDEX) == contents(tmp_path / "local.sqlite")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"file": "../owls.txt"}, "not within the folder"),
        ({"fingerprint": ""}, "another model"),
        ({"fingerprint": "xyz"}, "not hexadecimal"),
        ({"windows": [1.0]}, "32 values for each"),
        ({"end": []}, "1 starts and 0 ends"),
        ({"digest": None}, "record 1"),
    ],
)
def test_a_bad_record_is_refused(embedder_path, folder, records, tmp_path, change, words):
    file = write_files(tmp_path, {"r.jsonl": json.dumps(json.loads(records.splitlines()[0]) | change)}) / "r.jsonl"
    assert words in refusal("index", embedder_path, folder, "--import", file)


def test_the_bare_program_says_what_reads_parquet(embedder_path, folder):
    assert "Python package" in refusal("index", embedder_path, folder, "--import", "-", stdin="PAR1\0")
    assert "Python package" in refusal("index", embedder_path, folder, "--import", folder)
