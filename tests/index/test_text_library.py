"""`index`, `search` and `tag` on text files, and all that does not depend on the medium."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from durability.faults import failure_with_room, kill_when
from index.samples import INDEX, TEXTS, contents, text_embedder, write_files
from support.program import PROGRAM, array, attempt, inferrel, json_lines, refusal


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return text_embedder(tmp_path_factory.mktemp("model") / "model.gguf")


@pytest.fixture
def library(tmp_path, embedder):
    folder = write_files(tmp_path / "library", TEXTS)
    assert update(embedder, folder) == {"embedded": 3}
    return folder


def update(*arguments, **options):
    """The counts of `index` that are not 0."""
    report = json.loads(inferrel("index", *arguments, **options))
    return {name: count for name, count in report.items() if count and name != "index"}


def found(folder, *query):
    return [os.path.relpath(hit["file"], folder) for hit in json_lines("search", folder, *query)]


def test_search_gives_the_cosine_and_the_lines_of_the_best_passage(library, embedder):
    passage, query = array("embed", embedder, "-p", TEXTS["notes/kettle.md"].splitlines()[4], "ZZZ 99")
    hits = json_lines("search", library, "ZZZ", "99", "--top-n", 2)
    assert len(hits) == 2 and hits[0]["score"] > hits[1]["score"]
    score = pytest.approx(passage @ query, abs=2e-4)
    assert hits[0] == {"file": str(library / "notes/kettle.md"), "score": score, "first_line": 5, "last_line": 5}
    assert found(library, "--like", library / "東京.txt")[0] == "東京.txt"


def test_search_answers_each_line_of_a_pipe(library):
    hits = json_lines("search", library / INDEX, "--top-n", 1, stdin="\ufeff東京の天気\r\n\r\nOwls hunt\r\n")
    assert [(hit["query"], Path(hit["file"]).name) for hit in hits] == [
        ("東京の天気", "東京.txt"),
        ("Owls hunt", "owls.txt"),
    ]
    assert "nothing to search for" in refusal("search", library)
    assert "query is empty" in refusal("search", library, " ")
    assert "no index" in refusal("search", library / "notes", "owl")


def test_documents_and_queries_get_their_prompts(tmp_path):
    model = text_embedder(
        tmp_path / "m.gguf", keys={"inferrel.prompts.query": "Q: ", "inferrel.prompts.passage": "P: "}
    )
    update(model, write_files(tmp_path / "library", {"a.txt": "owls"}))
    passage, query = array("embed", model, "-p", "P: owls", "Q: owls")
    assert json_lines("search", tmp_path / "library", "owls")[0]["score"] == pytest.approx(passage @ query, abs=2e-4)


def test_only_new_content_is_embedded(library, embedder, tmp_path):
    assert update(embedder, library) == {"unchanged": 3}
    (library / "notes").rename(library / "moved")
    (library / "owls.txt").write_bytes("\ufeffOwls hunt at\xa0night. \r\n".encode())
    (library / "東京.txt").unlink()
    (library / "new.TXT").write_text("Herons fish by day.")
    assert update(embedder, library) == {"embedded": 1, "reused": 2, "dropped": 2}

    earlier = (library / "new.TXT").stat()
    (library / "new.TXT").write_text("Egrets fish by day.")
    os.utime(library / "new.TXT", ns=(earlier.st_atime_ns, earlier.st_mtime_ns))
    assert update(embedder, library) == {"embedded": 1, "unchanged": 2}
    update(embedder, library, "--index", tmp_path / "fresh")
    assert contents(library / INDEX) == contents(tmp_path / "fresh")


def test_bad_files_are_reported_and_skipped(library, embedder):
    bad = {"owls.txt": b"fine\ncr\xe8me", "blank.txt": " \n", "wide\x1b[2J.txt": "x".encode("utf-16")}
    write_files(library, {**bad, ".hidden/a.txt": "a", "._b.txt": "b", "cover.jpg": "c"})
    os.mkfifo(library / "pipe.txt")
    (library / "broken.txt").symlink_to("nowhere")
    (library / "loop").symlink_to(".")
    result = attempt("index", embedder, library)
    assert result.returncode == 0 and json.loads(result.stdout)["skipped"] == 5
    for reason in ["owls.txt is not UTF-8 at line 2", "holds no text", "UTF-16", "not a regular file", "broken.txt"]:
        assert reason in result.stderr
    assert "\x1b" not in result.stderr
    assert sorted(found(library, "owls")) == ["notes/kettle.md", "東京.txt"]


def test_odd_names(tmp_path, embedder):
    names = ["-x.txt", "a\nb.txt", "'; DROP TABLE items; --.txt", '"q" %s {} \\.txt', os.fsdecode(b"cr\xe8me.txt")]
    folder = write_files(tmp_path / "file:a?mode=memory", {name: f"text {number}" for number, name in enumerate(names)})
    assert update(embedder, folder.name, cwd=tmp_path) == {"embedded": 5}
    assert update(embedder, folder) == {"unchanged": 5}
    hits = json_lines("search", folder, "text")
    paths = [os.fsdecode(bytes.fromhex(hit["file_hex"])) if "file_hex" in hit else hit["file"] for hit in hits]
    assert sorted(paths) == sorted(str(folder / name) for name in names)


def test_the_model_is_known_by_what_it_computes(library, tmp_path):
    before = contents(library / INDEX)
    model = text_embedder(tmp_path / "copy.gguf")
    assert update(model, library, "-q", "Q8_0") == {"unchanged": 3}
    assert "another model" in refusal("index", model, library, "--pooling", "cls")
    model = model.rename(tmp_path / "moved.gguf")
    assert "--model" in refusal("search", library, "owls")
    assert found(library, "Owls hunt", "-m", model)[0] == "owls.txt"

    namesake = text_embedder(tmp_path / "copy.gguf", seed=2)
    for command in [
        ["index", namesake, library],
        ["search", library, "x"],
        ["tag", "--index", library, "--label", "x"],
    ]:
        assert f"another model ({namesake} --quantize Q8_0)" in refusal(*command)
    assert contents(library / INDEX) == before


def test_a_folder_may_move_but_another_never_empties_its_index(library, embedder, tmp_path):
    outside = tmp_path / "outside.sqlite"
    update(embedder, library, "--index", outside)
    other = write_files(tmp_path / "other", {"owls.txt": "A namesake."})
    assert f"is of the folder {library}" in refusal("index", embedder, other, "--index", outside)

    moved = library.rename(tmp_path / "moved")
    assert found(moved, "Owls hunt")[0] == "owls.txt"
    library.mkdir()  # as a drive that is not mounted leaves it
    assert "has no file that ends in" in refusal("index", embedder, library, "--index", outside)
    assert update(embedder, moved, "--index", outside) == {"unchanged": 3}
    assert json_lines("search", outside, "Owls hunt")[0]["file"] == str(moved / "owls.txt")


def test_extensions_can_be_chosen(tmp_path, embedder):
    write_files(tmp_path, {"a.py": "import os", "b.H": "int b;"})
    assert "--extension" in refusal("index", embedder, tmp_path)
    assert update(embedder, tmp_path, "--extension", "py,.h") == {"embedded": 2}


@pytest.fixture(scope="module")
def large(tmp_path_factory, embedder):
    """A folder that takes several commits, and what its index must hold."""
    random = np.random.default_rng(0)
    texts = {f"{number % 7}/{number}.txt": random.integers(97, 123, (150, 2), np.uint8) for number in range(120)}
    # Paragraphs that are short but too long to share a passage, which gives many windows for little work.
    files = {name: b"".join(pair.tobytes() + b"\n" * 900 for pair in pairs) for name, pairs in texts.items()}
    folder = write_files(tmp_path_factory.mktemp("large"), files)
    update(embedder, folder)
    return folder, contents(folder / INDEX)


def test_it_resumes_after_a_kill_at_any_moment(large, embedder, tmp_path):
    folder, expected = large
    index = tmp_path / "index"
    command = ["index", embedder, folder, "--index", index]
    # The file grows only within a commit: the one that makes it, the first with vectors, and later ones.
    for size in [100, 40_000, 160_000, 400_000]:
        assert kill_when(lambda size=size: index.exists() and index.stat().st_size > size, *command)
        search = attempt("search", index, "ab")
        assert search.stdout if size > 200_000 else search.returncode == 0 or "is empty" in search.stderr
    with subprocess.Popen([PROGRAM, *command], stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() and process.stderr.readline()
        process.kill()
    assert found(index, "ab")
    kept = len(contents(index))
    report = json.loads(inferrel(*command))
    assert (report["unchanged"], report["embedded"]) == (kept, len(expected) - kept)
    assert contents(index) == expected


def test_a_full_disk_loses_nothing(large, embedder, tmp_path):
    folder, expected = large
    index = tmp_path / "index"
    error = failure_with_room(500_000, "index", embedder, folder, "--index", index)
    assert "File too large" in error and "what was stored is kept" in error
    assert found(index, "ab")
    kept = contents(index)
    assert kept == {name: expected[name] for name in kept}
    assert update(embedder, folder, "--index", index) == {"unchanged": len(kept), "embedded": len(expected) - len(kept)}
    assert contents(index) == expected


def test_an_index_of_format_1_still_opens(tmp_path, embedder):
    folder = write_files(tmp_path, TEXTS)
    shutil.copy(Path(__file__).with_name("format-1.sqlite"), folder / INDEX)
    best = json_lines("search", folder, "Owls hunt at night.", "-m", embedder)[0]
    assert best == {"file": str(folder / "owls.txt"), "score": pytest.approx(1), "first_line": 1, "last_line": 1}
    assert update(embedder, folder) == {"reused": 3}


def test_records_in_utf_16_are_refused(library, embedder, tmp_path):
    (tmp_path / "records").write_text("{}\n", "utf-16")
    assert "is UTF-16" in refusal("index", embedder, library, "--import", tmp_path / "records")


def test_tag_scores_files_and_an_index_alike(library, embedder, tmp_path):
    labels = write_files(tmp_path, {"labels.csv": '\ufeff東京,\r\n,\r\n"Owls, night",\r\n東京\r\n'}) / "labels.csv"
    flags = ["--labels", labels, "--template", "{}."]
    (line,) = json_lines("tag", embedder, library / "owls.txt", *flags)
    text, *vectors = array("embed", embedder, "-p", "Owls hunt at night.", "Owls, night.", "東京.")
    scores = [pytest.approx(text @ vector, abs=2e-4) for vector in vectors]
    expected = [{"label": label, "score": score} for label, score in zip(["Owls, night", "東京"], scores)]
    assert line == {"file": str(library / "owls.txt"), "labels": expected}
    lines = json_lines("tag", "--index", library, *flags, "--top-n", 1)
    assert len(lines) == 3 and lines[1] == {**line, "labels": expected[:1]}

    assert "no labels" in refusal("tag", embedder, library / "owls.txt")
    assert "has no {}" in refusal("tag", "--index", library, "--label", "x", "--template", "music")
    assert "nothing to tag" in refusal("tag", embedder, "--label", "x")
