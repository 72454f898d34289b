"""Evaluates a GGUF file with llama.cpp's library, in F32. It aborts on errors, so it gets a process of its own.

The structures follow the llama.h of the release that environments/oracles.txt pins.
"""

import ctypes
import json
import os
import subprocess
import sys
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int8, c_int32, c_size_t, c_void_p
from pathlib import Path


def evaluate(path, tokens, source=None, embeddings=False):
    """The logits, or the last hidden state, at each token. `source` is the input of an encoder-decoder's encoder."""
    import numpy as np  # not in the worker, whose start it would slow

    output = ask(path=str(path), tokens=tokens, source=source, embeddings=embeddings)
    return np.frombuffer(output, np.float32).reshape(len(tokens), -1)


def label_logits(path, tokens):
    return memoryview(ask(path=str(path), tokens=tokens, embeddings=True, ranks=True)).cast("f").tolist()


def tokenize(path, texts):
    """The ids of each text, with those that the model puts around it."""
    return json.loads(ask(path=str(path), texts=texts))


def ask(**request):
    data = json.dumps(request).encode()
    result = subprocess.run([sys.executable, "-I", __file__], input=data, capture_output=True, timeout=300)
    assert result.returncode == 0, "llama.cpp failed:\n" + result.stderr.decode(errors="replace")[-1500:]
    return result.stdout


def structure(*runs):
    fields = [(name, kind) for kind, names in runs for name in names.split()]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


ModelParameters = structure(
    (c_void_p, "devices tensor_buft_overrides"),
    (c_int32, "n_gpu_layers split_mode main_gpu"),
    (c_void_p, "tensor_split progress_callback progress_callback_user_data kv_overrides"),
    (c_bool, "vocab_only use_mmap use_direct_io use_mlock check_tensors use_extra_bufts no_host no_alloc"),
)
ContextParameters = structure(
    (c_int32, "n_ctx n_batch n_ubatch n_seq_max n_rs_seq n_threads n_threads_batch"),
    (c_int32, "ctx_type rope_scaling_type pooling_type attention_type flash_attn_type"),
    (c_float, "rope_freq_base rope_freq_scale yarn_ext_factor yarn_attn_factor yarn_beta_fast yarn_beta_slow"),
    (c_int32, "yarn_orig_ctx"),
    (c_float, "defrag_thold"),
    (c_void_p, "cb_eval cb_eval_user_data"),
    (c_int32, "type_k type_v"),
    (c_void_p, "abort_callback abort_callback_data"),
    (c_bool, "embeddings offload_kqv no_perf op_offload swa_full kv_unified"),
    (c_void_p, "samplers"),
    (c_size_t, "n_samplers"),
)
Batch = structure(
    (c_int32, "n_tokens"),
    (POINTER(c_int32), "token"),
    (c_void_p, "embd pos n_seq_id seq_id"),
    (POINTER(c_int8), "logits"),
)
F32, NO_POOLING, RANK_POOLING, NO_FLASH_ATTENTION = 0, 0, 4, 0


def batch_of(tokens):
    count = len(tokens)
    return Batch(n_tokens=count, token=(c_int32 * count)(*tokens), logits=(c_int8 * count)(*[1] * count))


def work(path, tokens=None, source=None, embeddings=False, texts=None, ranks=False):
    os.environ["GGML_NO_BACKTRACE"] = "1"  # or it starts a debugger
    library = ctypes.CDLL(str(next((Path(sys.prefix) / "lib").glob("libllama.*"))))

    def call(name, result, *arguments):
        function = getattr(library, f"llama_{name}")
        function.restype = result
        return function(*arguments)

    def pointer(name, *arguments):
        return c_void_p(call(name, c_void_p, *arguments) or sys.exit(f"llama_{name} gave nothing"))

    call("backend_init", None)
    loading = call("model_default_params", ModelParameters)
    loading.n_gpu_layers = 0
    loading.vocab_only = texts is not None
    model = pointer("model_load_from_file", c_char_p(path.encode()), loading)

    def ids_of(text):
        ids = (c_int32 * (4 * len(text) + 8))()
        return ids[: call("tokenize", c_int32, pointer("model_get_vocab", model), text, len(text), ids, len(ids), 1, 1)]

    if texts is not None:
        return json.dump([ids_of(text.encode()) for text in texts], sys.stdout)

    settings = call("context_default_params", ContextParameters)
    settings.n_ctx = settings.n_batch = settings.n_ubatch = max(len(tokens), len(source or []), 256)
    settings.n_threads = settings.n_threads_batch = 1
    settings.type_k = settings.type_v = F32
    settings.flash_attn_type = NO_FLASH_ATTENTION
    settings.pooling_type = RANK_POOLING if ranks else NO_POOLING
    settings.embeddings = embeddings
    settings.op_offload = False
    context = pointer("init_from_model", model, settings)

    has_encoder, has_decoder = (call(f"model_has_{part}", c_bool, model) for part in ("encoder", "decoder"))
    if has_encoder and call("encode", c_int32, context, batch_of(source or tokens)) != 0:
        sys.exit("llama_encode failed")
    if has_decoder and call("decode", c_int32, context, batch_of(tokens)) != 0:
        sys.exit("llama_decode failed")

    if ranks:
        size = call("model_n_cls_out", c_int32, model) * ctypes.sizeof(c_float)
        sys.stdout.buffer.write(ctypes.string_at(pointer("get_embeddings_seq", context, 0), size))
        return
    if embeddings:
        width = call("model_n_embd_out", c_int32, model)
    else:
        width = call("vocab_n_tokens", c_int32, pointer("model_get_vocab", model))
    for index in range(len(tokens)):
        row = pointer("get_embeddings_ith" if embeddings else "get_logits_ith", context, index)
        sys.stdout.buffer.write(ctypes.string_at(row, width * ctypes.sizeof(c_float)))


if __name__ == "__main__":
    work(**json.load(sys.stdin))
