"""Files as editors on other systems save them give what the clean ones do."""

import json
import shutil

import pytest
from support.byte_tokenizer import encode
from support.program import inferrel, refusal

SCHEMA = {"type": "object", "properties": {"dessert": {"const": "crème"}}, "required": ["dessert"]}
SOURCES = {
    "--grammar-file": '# A dessert\nroot ::= "crème " kind\nkind ::= (\n  "brûlée"\n)\n',
    "--json-schema-file": json.dumps(SCHEMA | {"additionalProperties": False}, indent=1, ensure_ascii=False),
    "--chat-template-file": "{% for message in messages %}\ncrème\n{{ message.content }}\n{% endfor %}\n",
}
# A random model would spend its tokens on the white space that JSON allows.
ASK = ["-p", "Hi", "--temp", 0, "-n", 60, *(f"-l{token}-50" for token in encode(" \t\r\n"))]


def from_windows(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()


@pytest.mark.parametrize("flag", SOURCES)
def test_a_source_from_windows_gives_the_same_answer(model, tmp_path, flag):
    clean, saved = tmp_path / "clean", tmp_path / "ma préférée (2).TXT"
    clean.write_bytes(SOURCES[flag].encode())
    saved.write_bytes(from_windows(SOURCES[flag]))
    answer = inferrel("run", model, *ASK, flag, saved)
    assert answer == inferrel("run", model, *ASK, flag, clean) != inferrel("run", model, *ASK)
    assert "crème" in answer or flag == "--chat-template-file"


@pytest.mark.parametrize("flag", SOURCES)
@pytest.mark.parametrize(("encoding", "fault"), [("utf-16", "is UTF-16"), ("cp1252", "is not UTF-8 at line")])
def test_a_source_in_another_encoding_is_refused_by_name(model, tmp_path, flag, encoding, fault):
    path = tmp_path / "source"
    path.write_text(SOURCES[flag], encoding)
    assert f"{path} {fault}" in refusal("run", model, *ASK, flag, path)
    assert f"{path} {fault}" in refusal("serve", model, "--port", 0, flag, path)


def test_a_folder_edited_on_windows_is_the_same_model(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "modèle 2")
    for path in copy.glob("*.json"):
        path.write_bytes(from_windows("\n" + json.dumps(json.loads(path.read_bytes()), indent=1) + "\n\n"))
    assert inferrel("run", copy, *ASK) == inferrel("run", folder, *ASK)
