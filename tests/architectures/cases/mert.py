from architectures.harness import NO_AUDIO, Transformers
from architectures.publishing import renamed, settings, with_files
from architectures.tasks import AudioVectors

FRONTEND = {
    "conv_dim": [24, 32, 40],
    "conv_kernel": [10, 3, 2],
    "conv_stride": [5, 2, 2],
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
}
OLD_WEIGHT_NORM = renamed(
    {r"parametrizations\.weight\.original0": "weight_g", r"parametrizations\.weight\.original1": "weight_v"}
)

VARIANTS = {
    "norm_after": Transformers(
        "HubertModel",
        FRONTEND,
        publish=[OLD_WEIGHT_NORM, settings(architectures=["MERTModel"], model_type="mert_model", sample_rate=24000)],
        llama_cpp=NO_AUDIO,
    ),
    "norm_before": Transformers(
        "HubertModel",
        {
            **FRONTEND,
            "do_stable_layer_norm": True,
            "conv_bias": True,
            "feat_proj_layer_norm": False,
            "num_conv_pos_embeddings": 15,
        },
        publish=[with_files({"preprocessor_config.json": {"sampling_rate": 16000, "do_normalize": False}})],
        task=AudioVectors(rate=16000, normalized=False),
        llama_cpp=NO_AUDIO,
    ),
}
