import dataclasses

from architectures.harness import HEAD_WIDTH, HEADS, INNER, LLAMA_ENDS, LLAMA_KEYS, WIDTH, Gguf, assert_close
from architectures.publishing import llama_folder, rope_in_halves
from architectures.tasks import EXACT, Logits

LINEAR, ABSENT = "replace_with_linear", "no_op"
MULTIPLIERS = {0: None, 256: 2.625, 512: 6.5}


def deci(blocks, config):
    """Each block is its number of key heads, or LINEAR or ABSENT; and the width of its MLP."""

    def layer(index):
        attention, inner = blocks[index]
        shapes = {} if attention == ABSENT else {"attn_norm": [WIDTH], "attn_output": [WIDTH, WIDTH]}
        if attention not in (LINEAR, ABSENT):
            shapes |= {"attn_q": [WIDTH, WIDTH], **dict.fromkeys(["attn_k", "attn_v"], (attention * HEAD_WIDTH, WIDTH))}
        if inner:
            shapes |= {"ffn_norm": [WIDTH], "ffn_down": [WIDTH, inner]}
            shapes |= dict.fromkeys(["ffn_gate", "ffn_up"], (inner, WIDTH))
        return shapes

    def folder(tensors):
        result = llama_folder(rope_in_halves(tensors, HEAD_WIDTH), "DeciLMForCausalLM", **config)
        result.config["num_hidden_layers"] = len(blocks)
        result.rename({rf"\.{i}\.self_attn\.o_proj": f".{i}.self_attn.linear_attn" for i in linear_layers})
        return result

    linear_layers = [index for index, (attention, _) in enumerate(blocks) if attention == LINEAR]
    keys = {
        **LLAMA_KEYS,
        **dict.fromkeys(["attention.key_length", "attention.value_length", "rope.dimension_count"], HEAD_WIDTH),
        "block_count": len(blocks),
        "attention.head_count": [0 if attention == ABSENT else HEADS for attention, _ in blocks],
        "attention.head_count_kv": [0 if attention in (LINEAR, ABSENT) else attention for attention, _ in blocks],
        "feed_forward_length": [inner for _, inner in blocks],
    }
    return Gguf(keys, LLAMA_ENDS, layer, folder=folder)


def searched(blocks):
    def block_config(attention, inner):
        group = None if attention in (LINEAR, ABSENT) else HEADS // attention
        return {
            "attention": {"n_heads_in_group": group, LINEAR: attention == LINEAR, ABSENT: attention == ABSENT},
            "ffn": {"ffn_mult": MULTIPLIERS[inner], LINEAR: False, ABSENT: not inner},
        }

    unused = dict.fromkeys(["intermediate_size", "num_key_value_heads"])
    return deci(blocks, {**unused, "block_configs": [block_config(*block) for block in blocks]})


VARIANTS = {
    "searched": searched([(2, 256), (LINEAR, 512), (ABSENT, 256), (ABSENT, 0), (1, 256)]),
    "first": deci([(4, INNER), (1, INNER)], {"num_key_value_heads_per_layer": [4, 1]}),
}


def check_attention_without_mlp(path):
    """llama.cpp skips such a layer whole, so it gets an MLP that adds nothing."""
    idle = dataclasses.replace(searched([(2, 256), (1, 256)]), weights={"blk.0.ffn_down.weight": (0, 0)})
    expected = idle.build("deci", Logits(), path).expected
    bare = searched([(2, 0), (1, 256)])
    folder = bare.folder({name: bare.tensor(name, shape) for name, shape in bare.shapes(2)})
    assert_close(Logits().inferrel(folder.write(path / "bare"), *EXACT), expected)
