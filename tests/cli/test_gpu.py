"""The commands on a GPU, and the GPU's flags without one."""

import numpy as np
import pytest
from support.program import GPU, inferrel, logits, needs_gpu, refusal

TOKENS = [5 + index * 7 % 200 for index in range(200)]


@pytest.mark.parametrize("flags", [["-ngl", "99"], ["-ngl", "all"], ["-ngl", "-1"], ["--cpu-moe"], ["-dev", "none"]])
def test_placement_flags_change_nothing_on_a_cpu(model, flags):
    np.testing.assert_array_equal(logits(model, TOKENS[:4], *flags), logits(model, TOKENS[:4]))


def test_a_gpu_that_is_not_there_is_refused(model):
    assert "cuda:99" in refusal("run", model, "-p", "a", "--device", "cuda:99")
    assert "many" in refusal("run", model, "-p", "a", "-ngl", "many")


@needs_gpu
@pytest.mark.parametrize("flags", [[], ["-ngl", "2"], ["-q", "Q4_K_M", "-b", "1"]])
def test_logits_are_near_the_exact_ones(model, flags):
    exact = logits(model, TOKENS, *flags, "--precision", "f32")
    assert np.abs(logits(model, TOKENS, *flags, "--device", GPU) - exact).max() < 2e-2 * exact.std()


@needs_gpu
def test_no_layers_on_the_gpu_means_the_cpu(model):
    np.testing.assert_array_equal(logits(model, TOKENS, "--device", GPU, "-ngl", 0), logits(model, TOKENS))


@needs_gpu
@pytest.mark.parametrize("sampling", [["--temp", 0], ["--temp", 0.9, "--seed", 3]])
def test_speculation_and_shortlists_leave_the_text_as_it_is(model, sampling):
    command = ["run", model, "--raw", "-p", "abcabcabcab", "-n", 60, "--ignore-eos", "--device", GPU, *sampling]
    text = inferrel(*command)
    assert inferrel(*command, "--no-speculation") == text
    # A bias that lifts a token takes whole rows of logits. This one is too small to change any.
    assert inferrel(*command, "--logit-bias", "5+1e-30") == text
