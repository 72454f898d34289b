from architectures.harness import HEAD_WIDTH, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, Differs, Gguf, Transformers
from architectures.publishing import legacy_rope, llama_folder, rope_in_halves, with_tensors


def llama(rope, config=None, **options):
    return Transformers(
        "LlamaForCausalLM", {"rope_parameters": {"rope_theta": 500.0, **rope}, **(config or {})}, **options
    )


YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = {**YARN, "rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
MIXTRAL = {"num_local_experts": 5, "num_experts_per_tok": 2}
STORED_FREQUENCIES = with_tensors({"model.layers.0.self_attn.rotary_emb.inv_freq": [HEAD_WIDTH // 2]})

VARIANTS = {
    "biases": llama({}, {"attention_bias": True, "mlp_bias": True, "head_dim": 24}),
    "linear": llama({"rope_type": "linear", "factor": 3.0}, publish=[legacy_rope, STORED_FREQUENCIES]),
    "yarn": llama(YARN, {"num_key_value_heads": 4}, publish=[legacy_rope]),
    "yarn_tuned": llama(
        {**YARN, "beta_fast": 4, "beta_slow": 0.5, "mscale": 2.0, "mscale_all_dim": 0.5, "truncate": False},
        llama_cpp=Differs("llama.cpp always truncates YaRN's ramp, and ignores its other settings", rows=0),
    ),
    "llama3_tied": llama(LLAMA3, {"tie_word_embeddings": True}, publish=[legacy_rope]),
    "mistral": Transformers(
        "MistralForCausalLM", {"sliding_window": 41}, llama_cpp=Differs("llama.cpp ignores the window", rows=41)
    ),
    "mixtral": Transformers("MixtralForCausalLM", MIXTRAL, publish=[legacy_rope]),
    "mixtral_stacked": Transformers("MixtralForCausalLM", MIXTRAL, original_format=False),
    "gguf": Gguf(
        LLAMA_KEYS,
        LLAMA_ENDS,
        LLAMA_LAYER,
        folder=lambda tensors: llama_folder(rope_in_halves(tensors, HEAD_WIDTH), "LlamaForCausalLM"),
    ),
}
