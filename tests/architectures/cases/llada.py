from architectures.harness import Transformers
from architectures.publishing import legacy_rope, renamed, respelled, settings, without
from architectures.tasks import MASK

OWN = {"block_type": "llama", "layer_norm_type": "rms", "rope": True, "alibi": False, "mask_token_id": MASK}
PUBLISHED = [
    legacy_rope,
    without("is_causal", "head_dim"),
    settings(architectures=["LLaDAModelLM"], **OWN),
    respelled(
        hidden_size="d_model",
        intermediate_size="mlp_hidden_size",
        num_hidden_layers="n_layers",
        num_attention_heads="n_heads",
        num_key_value_heads="n_kv_heads",
        max_position_embeddings="max_sequence_length",
        hidden_act="activation_type",
        tie_word_embeddings="weight_tying",
    ),
    renamed(
        {
            r"^model\.embed_tokens": "model.transformer.wte",
            r"^model\.norm": "model.transformer.ln_f",
            r"^model\.layers": "model.transformer.blocks",
            r"^lm_head": "model.transformer.ff_out",
            r"input_layernorm": "attn_norm",
            r"post_attention_layernorm": "ff_norm",
            r"self_attn\.|mlp\.": "",
            r"o_proj": "attn_out",
            r"gate_proj": "ff_proj",
            r"down_proj": "ff_out",
        }
    ),
]

VARIANTS = {
    "published": Transformers(
        "LlamaForCausalLM", {"is_causal": False, "rope_parameters": {"rope_theta": 500.0}}, publish=PUBLISHED
    ),
}
