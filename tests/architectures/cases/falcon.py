from architectures.harness import GELU_TABLE, INNER, KV_HEADS, Differs, Transformers
from architectures.publishing import legacy_rope, respelled, settings, without
from architectures.tasks import Logits
from support.program import refusal

GROUPED = {"new_decoder_architecture": True, "num_kv_heads": KV_HEADS}


def falcon(config, llama_cpp=GELU_TABLE, **options):
    return Transformers("FalconForCausalLM", config, llama_cpp=llama_cpp, **options)


VARIANTS = {
    "one_key_head": falcon({}, publish=[without("rope_parameters", "ffn_hidden_size", "max_position_embeddings")]),
    "two_norms": falcon(
        GROUPED,
        publish=[
            without("new_decoder_architecture", "multi_query"),
            respelled(num_kv_heads="n_head_kv", num_attention_heads="n_head", num_hidden_layers="n_layer"),
            settings(architectures=["RWForCausalLM"]),
        ],
    ),
    "one_norm": falcon(
        {
            **GROUPED,
            "num_ln_in_parallel_attn": 1,
            "ffn_hidden_size": INNER,
            "tie_word_embeddings": False,
            "rope_parameters": {"rope_theta": 500.0},
        },
        publish=[legacy_rope],
    ),
    "biases": falcon(
        {"multi_query": False, "bias": True, "activation": "relu"}, Differs("llama.cpp has no biases", rows=0)
    ),
}


def check_alibi_is_refused(path):
    folder = falcon({"alibi": True}).build("falcon", Logits(length=2), path).folder
    assert "alibi = true" in refusal("logits", folder, "--tokens", "5", "-o", path / "logits.npy")
