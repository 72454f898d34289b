from architectures.harness import WIDTH, Differs, Transformers
from architectures.publishing import legacy_rope, multimodal, with_tensors
from architectures.tasks import Logits
from support.byte_tokenizer import VOCABULARY

SLIDING, FULL = "sliding_attention", "full_attention"
TEXT = {
    "head_dim": 16,
    "sliding_window": 41,
    "vocab_size_per_layer_input": VOCABULARY,
    "rope_parameters": {
        SLIDING: {"rope_type": "default", "rope_theta": 300.0},
        FULL: {"rope_type": "default", "rope_theta": 2000.0},
    },
}
# llama.cpp fixes the sizes of the small layers, the cap, and which layers are sparse, slide and share keys.
USUAL = {**TEXT, "num_hidden_layers": 21, "num_kv_shared_layers": 1}
OWN = {
    **TEXT,
    "num_hidden_layers": 4,
    "layer_types": [SLIDING, FULL, SLIDING, FULL],
    "num_kv_shared_layers": 2,
    "intermediate_size": [96, 64, 96, 32],
    "activation_sparsity_pattern": [0.7, 0.0, 0.2, 0.0],
    "vocab_size": VOCABULARY + 3,
    "hidden_size_per_layer_input": 8,
    "laurel_rank": 6,
    "altup_num_inputs": 3,
    "final_logit_softcapping": 3.0,
}
# Scores have no scale, so the queries' norm must keep them in range. The router's input is divided by the width.
CALM = {"*.q_norm.weight": (0.25, 0.08), "*.modality_router.weight": (0, 2)}
# As in trained models, a branch changes its stream little, or errors would grow from layer to layer.
GENTLE = {"*.post_*norm.weight": (0.2, 0.05), "*_coefs.weight": (0, 0.1)}
# Gates this wide pass beyond llama.cpp's table of GELU, whose errors would add up over so many layers.
WIDE_GATES = dict.fromkeys(["*.gate_proj.weight", "*.per_layer_input_gate.weight"], (0, 100))
# Its sparse layers, the first ten, have a formula of their own. They are silenced so that all else is compared closely.
SILENT = {"*.layers.?.post_feedforward_layernorm.weight": (0, 0)}
WRAPPED = [
    legacy_rope,
    multimodal("Gemma3nForConditionalGeneration", "gemma3n", {r"^model(\.language_model)?": "model.language_model"}),
    with_tensors({"model.audio_tower.norm.weight": [8], "model.embed_vision.embedding.weight": [8, WIDTH]}),
]

VARIANTS = {
    "usual": Transformers(
        "Gemma3nForCausalLM",
        USUAL,
        weights=CALM | GENTLE | WIDE_GATES | SILENT,
        task=Logits(length=70),
        llama_cpp=Differs("llama.cpp divides a sparse gate's variance by its width less one"),
    ),
    "own": Transformers(
        "Gemma3nForCausalLM",
        OWN,
        weights=CALM,
        publish=WRAPPED,
        llama_cpp=Differs("llama.cpp has only the published sizes and patterns of layers", rows=0),
    ),
}
