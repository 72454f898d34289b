"""What the files in samples/ were made from. Neither those nor this may change: a new format gets a new sample."""

import numpy as np
from architectures.publishing import llama_folder
from support import byte_tokenizer

WIDTH = 16
# The first revision is whole in the sample. Of the second's weights, it has 1,000 bytes.
FIRST_REVISION = {"config.json": b"{}", "tokenizer.json": b"[]", "model.safetensors": b"first " * 500}
SECOND_REVISION = {**FIRST_REVISION, "model.safetensors": b"second " * 500}


def decoder():
    """One layer of Llama, with a tokenizer that lowers its text, which only our own keys can say."""
    random = np.random.RandomState(1)  # unlike default_rng, its stream is frozen
    tensors = {"token_embd.weight": random.randn(byte_tokenizer.VOCABULARY, WIDTH)}
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        tensors[f"blk.0.{name}.weight"] = random.randn(WIDTH, WIDTH) / 2
    for name in ["blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"]:
        tensors[f"{name}.weight"] = random.uniform(0.5, 1.5, WIDTH)
    config = {
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "max_position_embeddings": 128,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500.0,
        "hidden_act": "gelu",
    }
    folder = llama_folder({name: values.astype("f2") for name, values in tensors.items()}, "LlamaForCausalLM", **config)
    folder.files["tokenizer.json"]["normalizer"] = {"type": "Lowercase"}
    folder.files["generation_config.json"] = {"eos_token_id": [2, 3, 4], "do_sample": True, "temperature": 1.5}
    folder.files["chat_template.jinja"] = "{% for message in messages %}<s>{{ message.content }}{% endfor %}</s>"
    return folder


def embedder():
    """The same as a sentence-transformers model, with prompts and a pooling that GGUF cannot name."""
    folder = decoder()
    modules = [("Transformer", ""), ("Pooling", "1_Pooling")]
    folder.files |= {
        "modules.json": [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in modules],
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True, "include_prompt": False},
        "config_sentence_transformers.json": {
            "prompts": {"query": "q: ", "text": "t: "},
            "default_prompt_name": "text",
        },
    }
    return folder
