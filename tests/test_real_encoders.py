"""Published encoders with default settings, against `transformers` in F32. `-rP` shows the measured figures."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from support.checkpoints import PROBES
from support.models import without_our_keys
from support.program import array, inferrel, json_lines, refusal

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "boiling point of water"
DOCUMENTS = ["Owls hunt at night.", "Water boils at 100 C.", "At sea level, a kettle sings at 212 °F."]
TEXTS = ["Crème brûlée", "東京の天気", "x", " ".join(DOCUMENTS * 3)]


def load(name, kind):
    folder = Path(inferrel("pull", name).rstrip("\n"))
    # From the file, since AutoTokenizer would rebuild the tokenizer from its class.
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    return folder, tokenizer, kind.from_pretrained(folder, dtype=torch.float32).eval().requires_grad_(False)


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "intfloat/e5-small-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "google-bert/bert-base-uncased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "google-t5/t5-small",
    ],
)
def test_embeddings(name):
    is_t5 = "t5" in name
    folder, tokenizer, model = load(name, transformers.T5EncoderModel if is_t5 else transformers.AutoModel)
    ids = tokenizer(TEXTS).input_ids
    lines = "\n".join(text.encode().hex() for text in TEXTS)
    probe = subprocess.run([PROBES / "tokenize_probe", folder], input=lines, capture_output=True, text=True, check=True)
    assert [json.loads(line)["ids"] for line in probe.stdout.splitlines()[1:]] == ids

    means = torch.stack([model(torch.tensor([each])).last_hidden_state[0].mean(dim=0) for each in ids])
    expected = torch.nn.functional.normalize(means.double()).numpy()
    ours = array("embed", name, *(["--pooling", "mean"] if is_t5 else []), "-p", *TEXTS).astype(np.float64)
    lengths = np.linalg.norm(ours, axis=1)
    cosines = (ours * expected).sum(axis=1) / lengths
    print(f"{name}: lowest cosine {cosines.min():.12f}")
    assert lengths == pytest.approx(1)
    assert cosines.min() > 0.9999
    # RoBERTa's vectors are so alike that a wrong one would pass for its cosine.
    assert np.abs(ours - expected).max() < 1e-4


def test_a_batch_gives_the_bits_of_single_texts():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    single = np.concatenate([array("embed", name, "-p", text) for text in TEXTS])
    np.testing.assert_array_equal(array("embed", name, "-p", *TEXTS * 16), np.tile(single, (16, 1)))


def test_reranking(tmp_path):
    _, tokenizer, model = load(RERANKER, transformers.AutoModelForSequenceClassification)
    pairs = [tokenizer(QUERY, each, return_token_type_ids=True, return_tensors="pt") for each in DOCUMENTS]
    expected = torch.cat([model(**pair).logits[0] for pair in pairs])
    converted = tmp_path / "converted.gguf"
    inferrel("convert", RERANKER, "-o", converted)
    for source in (RERANKER, converted, without_our_keys(converted)):
        lines = json_lines("rerank", source, "--query", QUERY, "--text", *DOCUMENTS)
        order = [line["index"] for line in lines]
        logits = np.array([line["logit"] for line in lines])
        print(f"{source}: logits {logits}, largest error {np.abs(logits - expected[order].numpy()).max():.1e}")
        assert order == expected.argsort(descending=True).tolist()
        assert order[0] == 1
        assert logits == pytest.approx(expected[order].numpy(), abs=1e-3)
        assert [line["score"] for line in lines] == pytest.approx(expected[order].sigmoid().numpy(), rel=1e-3)
    assert "input 2 has 607 tokens" in refusal("rerank", RERANKER, "--query", QUERY, "-p", "x", "x " * 600)


def test_classification():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    folder = Path(inferrel("pull", name).rstrip("\n"))
    reference = transformers.pipeline("text-classification", str(folder), top_k=None)
    texts = ["A fine film.", "It is what it is."]
    for line, expected in zip(json_lines("classify", name, "-p", *texts), reference(texts), strict=True):
        assert [each["label"] for each in line["labels"]] == [each["label"] for each in expected]
        assert [each["score"] for each in line["labels"]] == pytest.approx(
            [each["score"] for each in expected], rel=1e-3
        )
