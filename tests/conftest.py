"""Settings that every Python test shares."""

import os

import pytest

# The reference models are small, so a pool of threads would cost more than it saves.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

# Tests that are about a GPU ask for it by name.
os.environ.setdefault("INFERREL_DEVICE", "cpu")

pytest.register_assert_rewrite("support", "architectures", "cli")


def pytest_addoption(parser):
    parser.addoption("--variant", default="", help="run only the parity variants whose names contain this")
