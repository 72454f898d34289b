from architectures.harness import Differs, Transformers
from architectures.publishing import legacy_rope, without

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}


def olmo3(full, sliding_base, **options):
    ropes = {
        "full_attention": {**full, "rope_theta": 500.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": sliding_base},
    }
    return Transformers(
        "Olmo3ForCausalLM", {"num_hidden_layers": 4, "sliding_window": 41, "rope_parameters": ropes}, **options
    )


VARIANTS = {
    "version_2": Transformers("Olmo2ForCausalLM", {"rope_parameters": {"rope_theta": 500.0}}, publish=[legacy_rope]),
    "version_3_published": olmo3(YARN, 500.0, publish=[legacy_rope, without("rope_local_base_freq", "layer_types")]),
    "version_3_two_bases": olmo3(
        {"rope_type": "default"}, 90.0, llama_cpp=Differs("llama.cpp turns all layers by one base", rows=0)
    ),
}
