"""What a model is asked to compute, and how each of inferrel, transformers and llama.cpp is asked."""

import struct
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from architectures.harness import assert_close
from support import llama_cpp
from support.byte_tokenizer import SPECIAL, VOCABULARY, encode
from support.program import array, id_list, logits

LENGTH = 150  # more than two pages of the cache
MASK = SPECIAL.index("<unk>")  # for diffusion models
EXACT = ("--precision", "f32")


def random_integers(low, high, count):
    return np.random.default_rng(count).integers(low, high, count).tolist()


class Task:
    """A subclass has `inferrel(path, *flags)`, `transformers(model)` and `llama_cpp(path)`, each giving an array,
    and `rearranged(path, *flags)`, which yields inferrel's result again for other batches and thread counts."""

    def check_more(self, path, result):
        """Checks whatever else follows from `result`, inferrel's own in F32."""


@dataclass
class Logits(Task):
    length: int = LENGTH
    source_length: int = 0  # for an encoder-decoder
    flags: tuple = ()

    def __post_init__(self):
        self.tokens = random_integers(len(SPECIAL), VOCABULARY, self.length)
        self.source = random_integers(len(SPECIAL), VOCABULARY, self.source_length)

    def inferrel(self, path, *flags):
        source = ["--source-tokens", id_list(self.source)] if self.source else []
        return logits(path, self.tokens, *self.flags, *flags, *source)

    def rearranged(self, path, *flags):
        yield self.inferrel(path, *flags, "-b", 1, "-t", 1)
        yield self.inferrel(path, *flags, "-b", 37, "-t", 2)

    def transformers(self, model):
        import torch

        tokens = torch.tensor([self.tokens])
        inputs = {"input_ids": torch.tensor([self.source]), "decoder_input_ids": tokens} if self.source else {}
        return model(**inputs or {"input_ids": tokens}, use_cache=False).logits[0].numpy()

    def llama_cpp(self, path):
        return llama_cpp.evaluate(path, self.tokens, self.source)


class MaskedLogits(Logits):
    """A diffusion model's. It reads a text whole, so only the threads can differ."""

    def rearranged(self, path, *flags):
        yield self.inferrel(path, *flags, "-t", 2)


class Vectors(Task):
    """A vector for each token or frame. Subclasses have `content`, `other_content`, and `embed` for a list of such."""

    def inferrel(self, path, *flags):
        return self.embed(path, [self.content], "--pooling", "none", *flags)

    def rearranged(self, path, *flags):
        other, content = self.other_content, self.content
        first = len(self.embed(path, [other], "--pooling", "none", *flags))
        yield self.embed(path, [other, content, other], "--pooling", "none", *flags, "-t", 2)[first:-first]

    def check_more(self, path, result):
        pooled = {"mean": result.mean(axis=0, keepdims=True), "cls": result[:1], "last": result[-1:]}
        for name, expected in pooled.items():
            both = self.embed(path, [self.other_content, self.content], "--pooling", name, *EXACT)
            assert_close(both[1:], expected)
        assert_close(self.embed(path, [self.content], *EXACT), pooled[self.pooling])


@dataclass
class TextVectors(Vectors):
    pooling: str = "mean"  # what the model's files choose
    length: int = LENGTH

    def __post_init__(self):
        self.content = bytes(random_integers(ord("a"), ord("z") + 1, self.length)).decode()
        self.other_content = "another text"

    def embed(self, path, texts, *flags):
        return array("embed", path, "--no-normalize", *flags, stdin="\n".join(texts))

    def transformers(self, model):
        import torch

        return model.base_model(input_ids=torch.tensor([encode(self.content)])).last_hidden_state[0].numpy()

    def llama_cpp(self, path):
        return llama_cpp.evaluate(path, encode(self.content), embeddings=True)


def float_wav(samples, rate):
    data = samples.astype("<f4").tobytes()
    ieee_float, channels = 3, 1
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, ieee_float, channels, rate, 4 * rate, 4, 32)
    body = b"WAVE" + layout + b"data" + struct.pack("<I", len(data)) + data
    return b"RIFF" + struct.pack("<I", len(body)) + body


@contextmanager
def recorded(recordings, rate):
    """Their paths as WAV files."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / f"{index}.wav" for index in range(len(recordings))]
        for file, samples in zip(files, recordings):
            file.write_bytes(float_wav(np.asarray(samples), rate))
        yield files


@dataclass
class AudioVectors(Task):
    """A vector for each frame, or else for each window."""

    rate: int = 24000
    samples: int = 3001
    normalized: bool = True  # whether the model's preprocessor gives a recording zero mean and unit variance
    frames: bool = True

    def __post_init__(self):
        self.content = np.random.default_rng(0).normal(0.1, 0.2, self.samples).astype(np.float32)
        self.other_content = self.content[: self.samples // 3 : -1]
        self.rows = "--frames" if self.frames else "--windows"

    def embed(self, path, recordings, *flags):
        with recorded(recordings, self.rate) as files:
            return array("embed", path, *files, "--no-normalize", *flags)

    def inferrel(self, path, *flags):
        return self.embed(path, [self.content], self.rows, *flags)

    def rearranged(self, path, *flags):
        other, content = self.other_content, self.content
        first = len(self.embed(path, [other], self.rows, *flags))
        yield self.embed(path, [other, content, other], self.rows, *flags, "-t", 2)[first:-first]

    def check_more(self, path, result):
        songs = self.embed(path, [self.other_content, self.content], *EXACT)
        assert_close(songs[1:], result.mean(axis=0, keepdims=True))

    def transformers(self, model):
        import transformers

        preprocess = transformers.Wav2Vec2FeatureExtractor(sampling_rate=self.rate, do_normalize=self.normalized)
        inputs = preprocess(self.content, sampling_rate=self.rate, return_tensors="pt")
        return model.base_model(**inputs).last_hidden_state[0].numpy()


BY_CAPABILITY = {"generate": Logits, "embed_text": TextVectors, "embed_audio": AudioVectors, "unmask": MaskedLogits}
