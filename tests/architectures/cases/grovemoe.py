import torch
import transformers
from architectures.experts import COUNT, EXPERT_WIDTH
from architectures.harness import Differs, Transformers
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeMLP


def add_small_experts(block, inputs, output):
    x = inputs[0][0]
    _, weights, chosen = block.gate(x)
    of_each_group = torch.stack([expert(x) for expert in block.chunk_experts], dim=1)
    picked = of_each_group[torch.arange(len(x))[:, None], chosen // 2]
    return output + 0.05 * (weights[..., None] * picked).sum(dim=1)


class GroveMoeForCausalLM(transformers.Qwen3MoeForCausalLM):
    def __init__(self, config):
        super().__init__(config)
        for layer in self.model.layers:
            layer.mlp.chunk_experts = torch.nn.ModuleList(Qwen3MoeMLP(config, 128) for _ in range(COUNT // 2))
            layer.mlp.register_buffer("expert_bias", torch.zeros(COUNT))
            layer.mlp.register_forward_hook(add_small_experts)


CONFIG = {"num_experts": COUNT, "num_experts_per_tok": 3, "moe_intermediate_size": EXPERT_WIDTH, "norm_topk_prob": True}
OTHER_INPUT = Differs("llama.cpp gives the small experts the result of the large ones, and other weights", rows=0)

VARIANTS = {
    "published": Transformers(GroveMoeForCausalLM, CONFIG, llama_cpp=OTHER_INPUT),
    "silent_small_experts": Transformers(GroveMoeForCausalLM, CONFIG, weights={"*chunk_experts*down*": (0, 0)}),
}
