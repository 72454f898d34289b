from architectures.harness import Differs, Transformers, assert_close
from architectures.publishing import legacy_rope, multimodal, respelled, sentence_transformer, settings, without
from architectures.tasks import EXACT, TextVectors

LAYERS = {"num_hidden_layers": 3, "full_attn_idxs": [1], "rope_parameters": {"rope_theta": 500.0}}
SHRUNK = {**LAYERS, "intermediate_size": 130, "block_multiple_of": 32}
PUBLISHED = [legacy_rope, without("layer_types"), respelled(intermediate_size="block_ff_dim")]

VARIANTS = {
    "published": Transformers("Lfm2ForCausalLM", SHRUNK, publish=PUBLISHED),
    "biases": Transformers(
        "Lfm2ForCausalLM",
        {**SHRUNK, "conv_bias": True, "conv_L_cache": 4},
        publish=[multimodal("Lfm2VlForConditionalGeneration", "lfm2_vl", {"^model": "model.language_model"})],
        llama_cpp=Differs("llama.cpp has no biases in the convolutions", rows=0),
    ),
}


def centre_convolutions(model):
    def centred(mixer):
        def forward(hidden_states, **_):
            before, after, x = mixer.in_proj(hidden_states).mT.chunk(3, dim=1)
            return mixer.out_proj((after * mixer.conv(before * x)[..., 1:-1]).mT)

        return forward

    for layer in model.layers:
        if not layer.is_attention_layer:
            layer.conv.forward = centred(layer.conv)


def check_embedders(scratch):
    task, pooling = TextVectors(), sentence_transformer("mean_tokens")
    backwards = Transformers("Lfm2Model", SHRUNK, publish=[pooling])
    both_ways = Transformers(
        "Lfm2Model",
        {**SHRUNK, "is_causal": False},
        prepare=centre_convolutions,
        publish=[pooling, without("is_causal"), settings(architectures=["Lfm2BidirectionalModel"])],
    )
    for variant in (backwards, both_ways):
        built = variant.build("lfm2", task, scratch)
        assert_close(task.inferrel(built.folder, *EXACT), built.expected)
