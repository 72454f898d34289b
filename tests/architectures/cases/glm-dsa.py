from architectures.cases.deepseek2 import DENSE_FIRST
from architectures.experts import INDEXER
from architectures.harness import Differs, Transformers, assert_close
from architectures.publishing import settings, without
from architectures.tasks import EXACT, Logits

CONFIG = {**DENSE_FIRST, **INDEXER, "rope_parameters": {"rope_theta": 500.0}}
SHARED = {**CONFIG, "num_hidden_layers": 3, "indexer_types": ["full", "shared", "full"]}
DENSE = Differs("the release of llama.cpp that the tests use attends to all keys", rows=INDEXER["index_topk"])
NEEDS_INDEXERS = Differs("that release also needs an indexer in each layer", rows=0)

VARIANTS = {
    "published": Transformers("GlmMoeDsaForCausalLM", CONFIG, publish=[without("indexer_types")], llama_cpp=DENSE),
    "shared": Transformers("GlmMoeDsaForCausalLM", SHARED, llama_cpp=NEEDS_INDEXERS),
}


def check_other_ways_to_say_which_layers_share(scratch):
    task = Logits()
    for stated in [settings(index_topk_pattern="FSF"), settings(index_topk_freq=2, index_skip_topk_offset=1)]:
        variant = Transformers("GlmMoeDsaForCausalLM", SHARED, publish=[without("indexer_types"), stated])
        built = variant.build("glm-dsa", task, scratch)
        assert_close(task.inferrel(built.folder, *EXACT), built.expected)
