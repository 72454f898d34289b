from architectures.harness import CONTEXT, EPSILON, HEADS, INNER, LAYERS, WIDTH, Transformers
from architectures.publishing import sentence_transformer
from support.byte_tokenizer import VOCABULARY

BASE = 50.0
PUBLISHED = {
    "architectures": ["NomicBertModel"],
    "model_type": "nomic_bert",
    "vocab_size": VOCABULARY,
    "n_embd": WIDTH,
    "n_inner": INNER,
    "n_layer": LAYERS,
    "n_head": HEADS,
    "n_positions": 4 * CONTEXT,
    "max_trained_positions": CONTEXT,
    "layer_norm_epsilon": EPSILON,
    "activation_function": "swiglu",
    "rotary_emb_base": BASE,
    "rotary_emb_fraction": 1.0,
    "rotary_emb_interleaved": False,
    "rotary_emb_scale_base": None,
    "prenorm": False,
    "causal": False,
    "type_vocab_size": 2,
}


def authors_settings(folder):
    folder.config = PUBLISHED


ROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": BASE}}
VARIANTS = {
    "stock": Transformers("NomicBertForMaskedLM", ROPE),
    "published": Transformers("NomicBertModel", ROPE, publish=[authors_settings, sentence_transformer("mean_tokens")]),
}
