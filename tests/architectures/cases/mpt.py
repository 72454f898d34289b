from functools import partial

import torch
from architectures.harness import (
    CONTEXT,
    EPSILON,
    GELU_TABLE,
    WIDTH,
    Differs,
    Transformers,
)
from architectures.publishing import (
    settings,
)

SIZES = {"max_seq_len": CONTEXT}


def with_stated_slopes(model):
    """The class ignores `alibi_bias_max`, which the authors' code obeys."""
    body = model.transformer
    body.build_mpt_alibi_tensor = partial(
        body.build_mpt_alibi_tensor, alibi_bias_max=model.config.attn_config.alibi_bias_max
    )


def with_authors_options(model):
    """What the class lacks of the authors' code: learned positions, norms on queries and keys, and biases."""
    body = model.transformer
    body.build_mpt_alibi_tensor = lambda heads, length, device: torch.zeros(heads, 1, length)
    body.wpe = torch.nn.Embedding(CONTEXT, WIDTH)
    body.wte.register_forward_hook(lambda _, ids, rows: rows + body.wpe.weight[: rows.shape[1]])

    def normalize(attention, _module, _inputs, projected):
        queries, keys, values = projected.chunk(3, dim=-1)
        return torch.cat([attention.q_ln(queries), attention.k_ln(keys), values], dim=-1)

    for block in body.blocks:
        block.attn.q_ln, block.attn.k_ln = (torch.nn.LayerNorm(WIDTH, EPSILON) for _ in range(2))
        block.attn.Wqkv.register_forward_hook(partial(normalize, block.attn))
    for module in body.modules():
        if isinstance(module, (torch.nn.Linear, torch.nn.LayerNorm)):
            module.bias = torch.nn.Parameter(0.3 * torch.randn(len(module.weight)))
    model.requires_grad_(False)


VARIANTS = {
    "published": Transformers(
        "MptForCausalLM",
        {**SIZES, "d_model": 96, "n_heads": 6, "attn_config": {"clip_qkv": 1.5, "alibi_bias_max": 12}},
        prepare=with_stated_slopes,
        publish=[settings(architectures=["MPTForCausalLM"])],
        llama_cpp=GELU_TABLE,
    ),
    "own_scale": Transformers(
        "MptForCausalLM",
        {**SIZES, "attn_config": {"softmax_scale": 0.4}},
        llama_cpp=Differs("llama.cpp ignores the scale", rows=0),
    ),
    "learned_positions": Transformers(
        "MptForCausalLM",
        {**SIZES, "no_bias": False, "attn_config": {"alibi": False, "qk_ln": True}},
        prepare=with_authors_options,
        llama_cpp=Differs("llama.cpp aborts on these norms", rows=0),
    ),
}
