"""A published ModernBERT with default settings, against `transformers` in F32. `-rP` shows the measured figures."""

import numpy as np
import torch
import transformers
from support.program import array, inferrel

NAME = "ibm-granite/granite-embedding-small-english-r2"
# The last is longer than the window.
TEXTS = ["Crème brûlée", "東京の天気", " ".join(f"Kettle {number} sings at {number * 7} °F." for number in range(20))]


def test_embeddings(tmp_path):
    folder = inferrel("pull", NAME).rstrip("\n")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json")
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).eval().requires_grad_(False)
    firsts = torch.stack([model(torch.tensor([ids])).last_hidden_state[0, 0] for ids in tokenizer(TEXTS).input_ids])
    expected = torch.nn.functional.normalize(firsts).numpy()
    converted = tmp_path / "converted.gguf"
    inferrel("convert", NAME, "-o", converted)
    for source in (NAME, converted):
        error = np.abs(array("embed", source, "-p", *TEXTS) - expected).max()
        print(f"{source}: largest error {error:.1e}")
        assert error < 1e-4
