from architectures.experts import COUNT, USED
from architectures.harness import INNER, LAYERS, Transformers
from architectures.publishing import legacy_rope, settings

CONFIG = {"head_dim": 32, "num_experts": COUNT, "moe_topk": USED}
CONFIG |= {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 500.0, "alpha": 20.0, "factor": 1.0}}
BY_LAYER = settings(moe_topk=[USED] * LAYERS, moe_intermediate_size=[INNER] * LAYERS, num_shared_expert=[1] * LAYERS)

VARIANTS = {"published": Transformers("HunYuanMoEV1ForCausalLM", CONFIG, publish=[legacy_rope, BY_LAYER])}
