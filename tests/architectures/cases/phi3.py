from architectures.harness import CONTEXT, IGNORED_WINDOW, Transformers
from architectures.publishing import legacy_rope
from architectures.tasks import Logits
from support.program import id_list, refusal

LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 500.0,
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.2, 1.1, 1.7, 2.0, 2.5],
    "long_factor": [1.5, 2.0, 4.0, 7.0, 11.0, 16.0],
}


def long_rope(original, rope=None, **options):
    config = {
        "max_position_embeddings": 4 * CONTEXT,
        "original_max_position_embeddings": original,
        "rope_parameters": {**LONG_ROPE, **(rope or {})},
        "tie_word_embeddings": True,
    }
    return Transformers("Phi3ForCausalLM", config, **options)


VARIANTS = {
    "window": Transformers("Phi3ForCausalLM", {"sliding_window": 41}, llama_cpp=IGNORED_WINDOW),
    "short_table": long_rope(CONTEXT, publish=[legacy_rope]),
    "long_table": long_rope(64, task=Logits(flags=("-c", CONTEXT))),
    "stated_magnitude": long_rope(CONTEXT, {"attention_factor": 1.4}),
}


def check_default_context_is_the_original(path):
    task = Logits(length=65)
    folder = long_rope(64).build("phi3", task, path).folder
    message = refusal("logits", folder, "--tokens", id_list(task.tokens), "-o", path / "logits.npy")
    assert "holds 64" in message and "-c" in message
