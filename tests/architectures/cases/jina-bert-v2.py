import numpy as np
from architectures.encoders import ENDS, KEYS, NORMS, Referenced, attend, gelu
from architectures.harness import GELU_TABLE, HEADS, INNER, TINY_CONFIG, WIDTH, Gguf, assert_close
from architectures.tasks import EXACT, TextVectors
from support.models import Folder

ATTENTION = {f"attn_{name}+bias": [WIDTH, WIDTH] for name in ("q", "k", "v", "output")}
PROSE = {**NORMS, **ATTENTION, "ffn_up": [2 * INNER, WIDTH], "ffn_down+bias": [WIDTH, INNER]}
CODE = {**PROSE, **{f"attn_{name}+bias": [WIDTH] for name in ("q_norm", "k_norm", "norm_2")}}


def block(layer, x):
    is_code = "attn_norm_2.weight" in layer
    queries, keys, values = (layer.linear(f"attn_{name}", x) for name in "qkv")
    if is_code:
        queries, keys = layer.norm("attn_q_norm", queries), layer.norm("attn_k_norm", keys)
    places = np.arange(len(x))
    bias = np.multiply.outer(-(2 ** (-8 * np.arange(1, HEADS + 1) / HEADS)), abs(places - places[:, None]))
    attended = layer.norm("attn_output_norm", x + layer.linear("attn_output", attend(queries, keys, values, bias)))
    x = layer.norm("attn_norm_2", x + attended) if is_code else attended
    first, second = np.split(layer.linear("ffn_up", x), 2, axis=1)
    hidden = first * gelu(second) if is_code else gelu(first) * second
    return layer.norm("layer_output_norm", x + layer.linear("ffn_down", hidden))


def as_published(tensors):
    is_code = "blk.0.attn_norm_2.weight" in tensors
    own = {"architectures": ["JinaBertForMaskedLM"], "position_embedding_type": "alibi", "feed_forward_type": "geglu"}
    folder = Folder({**TINY_CONFIG, "num_key_value_heads": None, **own}, tensors)
    folder.rename(
        {
            "token_embd_norm": "embeddings.LayerNorm",
            "token_embd": "embeddings.word_embeddings",
            "token_types": "embeddings.token_type_embeddings",
            "^blk": "encoder.layer",
            "attn_([qk])_norm": r"attention.self.layer_norm_\1",
            "attn_q": "attention.self.query",
            "attn_k": "attention.self.key",
            "attn_v": "attention.self.value",
            "attn_output_norm": "attention.output.LayerNorm",
            "attn_output": "attention.output.dense",
            "attn_norm_2": "layer_norm_1",
            "ffn_up": "mlp.up_gated_layer" if is_code else "mlp.gated_layers",
            "ffn_down": "mlp.down_layer" if is_code else "mlp.wo",
            "layer_output_norm": "layer_norm_2" if is_code else "mlp.layernorm",
        }
    )
    return folder


VARIANTS = {
    "prose": Referenced(KEYS, ENDS, PROSE, folder=as_published, block=block, llama_cpp=GELU_TABLE),
    "code": Referenced(KEYS, ENDS, CODE, folder=as_published, block=block, llama_cpp=GELU_TABLE),
}


def check_unsplit_code_model(scratch):
    """llama.cpp's converter leaves the gate in the second half, where llama.cpp itself does not look for it."""
    task = TextVectors()
    file = Gguf(KEYS, ENDS, CODE).build("jina-bert-v2", task, scratch).gguf
    assert_close(task.inferrel(file, *EXACT), VARIANTS["code"].build("jina-bert-v2", task, scratch).expected)
