"""The script that keeps dependencies between the folders of src running one way."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
violations = runpy.run_path(ROOT / "scripts" / "check_includes.py")["violations"]


def test_the_sources_obey_the_rules():
    assert violations(ROOT / "src") == []


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("layers/a.cpp", '#include "graph/builder.h"', None),
        ("backends/cpu/a.h", '#include "base/error.h"', None),
        ("base/a.cpp", "#include <fmt/format.h>", None),
        ("base/a.cpp", "#include <memory>", None),
        ("backends/cpu/a.h", '#include "architectures/core/registry.h"', "may not include"),
        ("base/a.cpp", "  #  include <engine/model.h>", "may not include"),
        ("base/a.cpp", '#include "base/../engine/model.h"', "may not include"),
        ("base/posix/a.cpp", "#ifdef __APPLE__\n#include <unistd.h>", None),
        ("audio/a.cpp", "#include <soxr.h>", None),
        ("cli/a.cpp", "#include <unistd.h>", "use it through src/base"),
        ("cli/a.cpp", "#include <sys/stat.h>", "use it through src/base"),
        ("cli/a.cpp", "#include <csignal>", "use it through src/base"),
        ("cli/a.cpp", '#include "base/windows/win32.h"', "may not include"),
        ("cli/a.cpp", "#if defined(_WIN32)", "_WIN32 is for src/base"),
        ("attic/a.cpp", "", "has no rule"),
    ],
)
def test_each_include_is_judged_by_its_folder(tmp_path, file, line, complaint):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(line)
    found = violations(tmp_path)
    assert complaint in found[0] if complaint else found == []
