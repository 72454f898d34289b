from architectures.cases.deepseek2 import DENSE_FIRST, DRAFT_LAYER, GROUPS, YARN
from architectures.experts import INDEXER
from architectures.harness import Differs, Transformers
from architectures.publishing import legacy_rope

CONFIG = {**DENSE_FIRST, **GROUPS, **INDEXER, "rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0}}
TOO_NEW = Differs("the release of llama.cpp that the tests use does not have this architecture", rows=0)

VARIANTS = {
    "published": Transformers("DeepseekV32ForCausalLM", CONFIG, publish=[legacy_rope, *DRAFT_LAYER], llama_cpp=TOO_NEW)
}
