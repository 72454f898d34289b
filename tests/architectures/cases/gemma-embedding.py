import numpy as np
from architectures.harness import GELU_TABLE, WIDTH, Transformers, assert_close
from architectures.publishing import legacy_rope, sentence_transformer
from architectures.tasks import EXACT, TextVectors
from safetensors.numpy import save_file
from support.program import inferrel, report

TEXT = {
    "num_hidden_layers": 6,
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "sliding_window": 42,
    "rope_parameters": {
        "full_attention": {"rope_type": "default", "rope_theta": 2000.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
    },
}
BOTH_WAYS = {**TEXT, "use_bidirectional_attention": True}
POOLING = sentence_transformer("mean_tokens")

VARIANTS = {
    "published": Transformers("Gemma3TextModel", BOTH_WAYS, publish=[legacy_rope, POOLING], llama_cpp=GELU_TABLE),
}


def add_dense_modules(folder):
    for name in ("2_Dense", "3_Dense"):
        module = {"path": name, "type": "sentence_transformers.models.Dense"}
        folder.files["modules.json"] = [*folder.files["modules.json"], module]
        folder.files[f"{name}/config.json"] = {"bias": False, "activation_function": "torch.nn.Identity"}


def check_dense_modules(scratch):
    task, variant = TextVectors(), Transformers("Gemma3TextModel", BOTH_WAYS, publish=[POOLING, add_dense_modules])
    built = variant.build("gemma-embedding", task, scratch)
    expected = built.expected
    for name, shape in {"2_Dense": (2 * WIDTH, WIDTH), "3_Dense": (WIDTH, 2 * WIDTH)}.items():
        weight = variant.random(name, shape, 0, 0.1)
        save_file({"linear.weight": weight}, built.folder / name / "model.safetensors")
        expected = expected @ weight.T
    inferrel("convert", built.folder, "-o", scratch / "converted.gguf")
    assert_close(task.inferrel(scratch / "converted.gguf", *EXACT), expected)
    # llama.cpp applies them only after pooling, but must take the file.
    assert np.isfinite(task.llama_cpp(scratch / "converted.gguf")).all()


def check_that_a_causal_model_of_the_class_is_gemma3(scratch):
    task = TextVectors()
    built = Transformers("Gemma3TextModel", TEXT, publish=[POOLING]).build("gemma3", task, scratch)
    assert report("inspect", built.folder)["architecture"] == "gemma3"
    assert_close(task.inferrel(built.folder, *EXACT), built.expected)
