from architectures.harness import HEADS, INNER, WIDTH, Transformers
from architectures.publishing import joined, renamed, settings, with_tensors, without

FOR_IMAGES = {
    "self_attn.vision_expert_query_key_value": [3 * WIDTH, WIDTH],
    "self_attn.vision_expert_dense": [WIDTH, WIDTH],
    "mlp.vision_mlp.gate_proj": [INNER, WIDTH],
    "mlp.vision_mlp.up_proj": [INNER, WIDTH],
    "mlp.vision_mlp.down_proj": [WIDTH, INNER],
}
PUBLISHED = [
    settings(architectures=["CogVLMForCausalLM"]),
    without("rope_parameters", "num_key_value_heads", "head_dim"),
    joined("language_expert_query_key_value", "q_proj", "k_proj", "v_proj"),
    renamed({"o_proj": "language_expert_dense", "mlp": "mlp.language_mlp"}),
    with_tensors({f"model.layers.{i}.{name}.weight": shape for i in (0, 1) for name, shape in FOR_IMAGES.items()}),
    with_tensors({"model.vision.boi": [1, 1, WIDTH]}),
]

VARIANTS = {"published": Transformers("LlamaForCausalLM", {"num_key_value_heads": HEADS}, publish=PUBLISHED)}
