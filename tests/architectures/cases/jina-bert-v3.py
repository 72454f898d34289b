from architectures.encoders import LabelLogits
from architectures.harness import GELU_TABLE, WIDTH, Differs, Transformers
from architectures.publishing import renamed, sentence_transformer, settings, with_tensors, without

SETTINGS = {"rope_parameters": {"rope_theta": 50.0}}
ADAPTED = "roberta.encoder.layers.0.mixer.out_proj.parametrizations.weight.0"
PUBLISHED = [
    without("rope_parameters"),
    settings(architectures=["XLMRobertaModel"], position_embedding_type="rotary", rotary_emb_base=50.0),
    renamed(
        {"^": "roberta.", r"(Wqkv|out_proj|fc\d|dense|embeddings)\.weight": r"\1.parametrizations.weight.original"}
    ),
    with_tensors({f"{ADAPTED}.lora_A": [5, 4, WIDTH], f"{ADAPTED}.lora_B": [5, WIDTH, 4]}),
    sentence_transformer("mean_tokens"),
]

VARIANTS = {
    "published": Transformers("JinaEmbeddingsV3Model", SETTINGS, publish=PUBLISHED, llama_cpp=GELU_TABLE),
    "classifier": Transformers(
        "JinaEmbeddingsV3ForSequenceClassification",
        {**SETTINGS, "num_labels": 3},
        original_format=False,
        task=LabelLogits(),
        llama_cpp=Differs("llama.cpp has no classifier for it", rows=0),
    ),
}
