"""What keeps an architecture in one file."""

import re

from architectures.table import COMMAND, ROOT, page
from support.program import report


def test_the_table_is_current():
    assert (ROOT / "docs/architectures.md").read_text() == page(), f"run: {COMMAND}"


def test_no_architecture_is_named_outside_its_folder():
    names = "|".join(re.escape(entry["name"]) for entry in report("architectures"))
    # Not llama.cpp or its programs, and not src/text, whose tokenizers are named after models.
    mention = re.compile(rf"\b({names})\b(?!\.cpp|-bench|-quantize)", re.IGNORECASE)
    sources = [path for path in (ROOT / "src").glob("*/**/*") if path.is_file()]
    found = [
        f"{path}: {match[0]}"
        for path in sources
        if path.relative_to(ROOT).parts[1] not in ("architectures", "text")
        # One of llama.cpp's values for this flag is spelt like an architecture.
        for match in mention.finditer(re.sub(r".*--reasoning-format.*", "", path.read_text()))
    ]
    assert not found
