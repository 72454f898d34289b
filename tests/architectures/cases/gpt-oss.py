from architectures.experts import COUNT, USED
from architectures.harness import Differs, Transformers, assert_close
from architectures.publishing import legacy_rope
from architectures.tasks import EXACT, Logits
from support.program import inferrel

YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 64}
BIASED = {"*_proj_bias": (0, 0.5), "*.gate_up_proj": (0, 0.5)}  # wide enough to reach the clamps


def gpt_oss(truncate, **options):
    config = {
        "head_dim": 32,
        "num_local_experts": COUNT,
        "num_experts_per_tok": USED,
        "sliding_window": 41,
        "rope_parameters": {**YARN, "truncate": truncate},
    }
    return Transformers("GptOssForCausalLM", config, weights={**BIASED, "*.down_proj": (0, 0.01)}, **options)


VARIANTS = {
    "published": gpt_oss(
        False, publish=[legacy_rope], llama_cpp=Differs("llama.cpp always truncates YaRN's ramp", rows=1)
    ),
    "truncated": gpt_oss(True),
}


def check_a_gguf_that_does_not_say_has_the_exact_ramp(scratch):
    task = Logits()
    built = gpt_oss(False).build("gpt-oss", task, scratch)
    inferrel("convert", built.folder, "-o", scratch / "stated.gguf")
    stated = (scratch / "stated.gguf").read_bytes()
    assert stated.count(b"yarn_truncate") == 1
    (scratch / "silent.gguf").write_bytes(stated.replace(b"yarn_truncate", b"unknown_label"))
    assert_close(task.inferrel(scratch / "silent.gguf", *EXACT), built.expected)
