from architectures.cases.t5 import SIZES, SMALL_QUERIES
from architectures.harness import GELU_TABLE, Transformers
from architectures.publishing import settings

VARIANTS = {
    "plain": Transformers("T5EncoderModel", SIZES, weights=SMALL_QUERIES),
    "bias_in_each_layer": Transformers(
        "UMT5EncoderModel",
        SIZES,
        weights=SMALL_QUERIES,
        publish=[settings(tie_word_embeddings=False)],
        llama_cpp=GELU_TABLE,
    ),
}
