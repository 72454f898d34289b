"""Published models with default settings, against `transformers` in F32. `-rP` shows the measured figures."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from support.checkpoints import PROBES
from support.program import array, id_list, inferrel, logits
from tokenizers import Tokenizer

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
T5 = "google/flan-t5-small"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

TEXT = """The ferry to the island leaves at 7:45, weather permitting, and takes about 50 minutes. In 1987 the crossing \
took twice as long, and the café on board sold nothing but tea. Today there are 312 seats, a small library, and a \
window through which children can watch the engine.

"It's the fog you have to respect," the captain said, "not the waves." She has made the trip more than 9,000 times. \
When she can't see the lighthouse, she slows to six knots, sounds the horn every two minutes, and posts a second \
lookout at the bow. Nobody has ever complained about arriving late, although a few have complained about the horn.

The timetable is kept by a short program:
def next_ferry(now, departures):
    return min(t for t in departures if t > now)
It fails after the last boat has left, which the islanders consider to be the correct behaviour."""
QUESTIONS = ["What is the capital of France?", "Write two sentences about a ferry that leaves at 7:45."]
SOURCE = "Write a short article about a ferry, its captain and its timetable."
NEAR_TIE = 0.02  # in logits: the two tokens' probabilities are within 2%


class Published:
    def __init__(self, name, kind):
        self.name = name
        self.folder = Path(inferrel("pull", name).rstrip("\n"))
        self.model = kind.from_pretrained(self.folder, dtype=torch.float32).eval().requires_grad_(False)
        # AutoTokenizer would rebuild the tokenizer from its class, and lose SmolLM2's splitting of digits.
        self.tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()

    def encode(self, text):
        """The reference's ids, once ours are seen to be the same."""
        command = [PROBES / "tokenize_probe", self.folder]
        output = subprocess.run(command, input=text.encode().hex(), capture_output=True, text=True, check=True).stdout
        ids = self.tokenizer.encode(text).ids
        assert json.loads(output.splitlines()[1])["ids"] == ids
        return ids


@pytest.fixture(scope="module", params=[CHAT, GPT2, T5])
def generator(request):
    kind = transformers.AutoModelForSeq2SeqLM if request.param == T5 else transformers.AutoModelForCausalLM
    return Published(request.param, kind)


def test_top_tokens_and_perplexity(generator):
    tokens = generator.encode(TEXT)
    if generator.name == T5:
        source = generator.encode(SOURCE)
        tokens.insert(0, generator.model.config.decoder_start_token_id)
        expected = generator.model(input_ids=torch.tensor([source]), decoder_input_ids=torch.tensor([tokens])).logits[0]
        ours = logits(generator.name, tokens, "--source-tokens", id_list(source))
        report = inferrel("perplexity", generator.name, "-p", TEXT, "--source", SOURCE)
    else:
        expected = generator.model(torch.tensor([tokens])).logits[0]
        ours = logits(generator.name, tokens)
        report = inferrel("perplexity", generator.name, "-p", TEXT)

    shortfall = expected.max(dim=1).values - expected[range(len(tokens)), ours.argmax(axis=1)]
    perplexity = torch.nn.functional.cross_entropy(expected[:-1], torch.tensor(tokens[1:])).exp().item()
    our_perplexity = float(report.split()[1])
    print(
        f"{generator.name}: {(shortfall == 0).sum()} of {len(tokens)} top tokens, perplexity {our_perplexity} against "
        f"{perplexity:.4f}, largest logit error {np.abs(ours - expected.numpy()).max():.4f}"
    )
    assert shortfall.max() < NEAR_TIE
    assert our_perplexity == pytest.approx(perplexity, rel=0.002)


@pytest.mark.parametrize("question", QUESTIONS)
def test_greedy_answers(generator, question):
    prompt = question
    if generator.name == CHAT:
        formatter = transformers.AutoTokenizer.from_pretrained(generator.folder)
        messages = [{"role": "user", "content": question}]
        prompt = formatter.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    tokens = generator.encode(prompt)
    answer = generator.model.generate(torch.tensor([tokens]), do_sample=False, max_new_tokens=32)[0].tolist()
    expected = generator.tokenizer.decode(answer if generator.name == T5 else answer[len(tokens) :])
    print(f"{generator.name}: {expected!r}")
    assert inferrel("run", generator.name, "-p", question, "-n", 32, "--temp", 0) == expected + "\n"


def test_embeddings():
    embedder = Published(EMBEDDER, transformers.AutoModel)
    texts = ["Crème brûlée", "東京の天気", "x", *QUESTIONS, TEXT]
    means = [embedder.model(torch.tensor([embedder.encode(text)])).last_hidden_state[0].mean(dim=0) for text in texts]
    expected = torch.nn.functional.normalize(torch.stack(means).double()).numpy()
    ours = array("embed", EMBEDDER, "-p", *texts).astype(np.float64)
    lengths = np.linalg.norm(ours, axis=1)
    cosines = (ours * expected).sum(axis=1) / lengths
    print(f"{EMBEDDER}: lowest cosine {cosines.min():.12f}")
    assert lengths == pytest.approx(1)
    assert cosines.min() > 0.9999
