from architectures.harness import HEAD_WIDTH, Transformers
from architectures.publishing import joined, legacy_rope, renamed, respelled, settings, with_tensors, without

TEXT = {"head_dim": HEAD_WIDTH, "rope_parameters": {"rope_theta": 50000.0}}
ORIGINAL_FORM = [
    joined("query_key_value", "q_proj", "k_proj", "v_proj"),
    renamed(
        {
            r"^model\.embed_tokens": "transformer.embedding.word_embeddings",
            r"^model\.layers": "transformer.encoder.layers",
            r"^model\.norm": "transformer.encoder.final_layernorm",
            r"^lm_head": "transformer.output_layer",
            "self_attn": "self_attention",
            "o_proj": "dense",
            "gate_up_proj": "dense_h_to_4h",
            "down_proj": "dense_4h_to_h",
        }
    ),
    with_tensors({"transformer.rotary_pos_emb.inv_freq": [HEAD_WIDTH // 4]}),
    respelled(
        vocab_size="padded_vocab_size",
        num_hidden_layers="num_layers",
        num_key_value_heads="multi_query_group_num",
        head_dim="kv_channels",
        intermediate_size="ffn_hidden_size",
        max_position_embeddings="seq_length",
        rms_norm_eps="layernorm_epsilon",
        attention_bias="add_qkv_bias",
    ),
    without("rope_parameters", "partial_rotary_factor", "hidden_act"),
    settings(architectures=["ChatGLMModel"], model_type="chatglm", multi_query_attention=True, rope_ratio=5),
]

VARIANTS = {
    "stock": Transformers("GlmForCausalLM", TEXT, publish=[legacy_rope, without("partial_rotary_factor")]),
    "original": Transformers("GlmForCausalLM", TEXT, publish=ORIGINAL_FORM),
}
