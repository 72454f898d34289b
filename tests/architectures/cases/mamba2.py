import struct

from architectures.harness import EPSILON, LAYERS, WIDTH, Differs, Transformers, assert_close
from architectures.hybrids import LONG_STEPS
from architectures.publishing import renamed
from architectures.tasks import Logits
from support.byte_tokenizer import VOCABULARY
from support.program import inferrel

SIZES = {"num_heads": 8, "head_dim": 16, "state_size": 8, "conv_kernel": 3, "chunk_size": 32, "n_groups": 1}
LIMITS = [0.4, 1.1]


def norm_by_group(model):
    """As in the authors' code and in llama.cpp. This class normalises all groups together."""
    from transformers.models.zamba2.modeling_zamba2 import Zamba2RMSNormGated

    for layer in model.backbone.layers:
        weight = layer.mixer.norm.weight
        layer.mixer.norm = Zamba2RMSNormGated(len(weight), len(weight) // model.config.n_groups, EPSILON)
        layer.mixer.norm.weight = weight


def library_settings(folder):
    """As the authors' own library writes them, with no class."""
    mixer = {"layer": "Mamba2", "d_state": 8, "d_conv": 3, "headdim": 16, "dt_limit": LIMITS}
    folder.config = {"d_model": WIDTH, "n_layer": LAYERS, "vocab_size": VOCABULARY, "pad_vocab_size_multiple": 1}
    folder.config["ssm_cfg"] = mixer


WRONG_HEADS = Differs("the release that the tests use counts heads by the wrong key, so they mend that", rows=0)

VARIANTS = {
    "grouped": Transformers(
        "Mamba2ForCausalLM", {**SIZES, "n_groups": 2}, weights=LONG_STEPS, prepare=norm_by_group, llama_cpp=WRONG_HEADS
    ),
    "library": Transformers(
        "Mamba2ForCausalLM",
        {**SIZES, "layer_norm_epsilon": 1e-5, "time_step_limit": LIMITS},
        weights=LONG_STEPS,
        publish=[library_settings, renamed({"embeddings": "embedding"})],
        llama_cpp=Differs("llama.cpp ignores the limits of a step", rows=0),
    ),
}


def check_llama_cpp_agrees_once_it_is_told_the_heads(scratch):
    def head_count(value):
        return b"attention.head_count" + struct.pack("<II", 4, value)  # of type 4, which is unsigned

    task, converted = Logits(), scratch / "converted.gguf"
    built = VARIANTS["grouped"].build("mamba2", task, scratch)
    inferrel("convert", built.folder, "-o", converted)
    converted.write_bytes(converted.read_bytes().replace(head_count(0), head_count(SIZES["num_heads"])))
    assert_close(task.llama_cpp(converted), built.expected)
