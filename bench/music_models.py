"""The six music models in PyTorch, with random weights and their publishers' file layouts.

They are the peers in music.py, and at tiny sizes the oracles of the tests. Each is made of stock classes where there
are any. The arguments' defaults are the published sizes.
"""

import json
import math
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from transformers.audio_utils import mel_filter_bank
from transformers.models.wav2vec2_conformer.modeling_wav2vec2_conformer import Wav2Vec2ConformerEncoder

Settings = dict[str, Any]

# Text is not timed, so its tower is always small. Its heads have 64 values, as the published ones do.
TEXT: Settings = {"vocab_size": 261, "hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT |= {"intermediate_size": 256, "max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5}


def holder(**parts: Any) -> Any:
    """A module that only gives its parts their names."""
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, nn.Parameter(part) if isinstance(part, Tensor) else part)
    return module


def write_folder(folder: Path, tensors: dict[str, Tensor], pickle: bool = False, **files: Settings) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    if pickle:
        torch.save(tensors, folder / "pytorch_model.bin")
    elif tensors:
        save_file({name: values.contiguous() for name, values in tensors.items()}, folder / "model.safetensors")
    return folder


def filter_bank(size: int, bands: int, low: float, high: float, rate: int, scale: str) -> Tensor:
    norm = "slaney" if scale == "slaney" else None
    return torch.from_numpy(mel_filter_bank(size // 2 + 1, bands, low, high, rate, norm, scale)).float()


def log_mel(clips: Tensor, window: Tensor, filters: Tensor, hop: int) -> Tensor:
    """[clip, frame, band], in F32 whatever the model's type."""
    spectrum = torch.stft(clips, len(window), hop, window=window.to(clips.device), return_complex=True)
    power = (spectrum.real.square() + spectrum.imag.square()).transpose(1, 2)
    return 10 * torch.log10((power @ filters.to(clips.device)).clamp_min(1e-10))


def standardized(samples: Tensor) -> Tensor:
    return (samples - samples.mean()) / torch.sqrt(samples.var(unbiased=False) + 1e-7)


class Music(nn.Module):
    rate = 24000
    clip_seconds = 10

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    def randomized(self, seed: int = 0) -> Any:
        """Every parameter and buffer, since defaults of 0 and 1 hide faults."""
        generator = torch.Generator().manual_seed(seed)
        for name, tensor in self.eval().requires_grad_(False).state_dict().items():
            if not tensor.is_floating_point() or name.endswith("inv_freq"):
                continue
            noise = torch.empty_like(tensor).uniform_(-(3**0.5), 3**0.5, generator=generator)
            if name.endswith(("running_var", "mel_std")):
                tensor.mul_(1 + 0.3 * noise)
            elif name.endswith("bias_table") or "_embeddings" in name:
                tensor.copy_(0.5 * noise)
            elif tensor.numel() == max(tensor.shape, default=1):
                tensor.add_(0.1 * noise)
            else:
                tensor.copy_(noise / math.sqrt(tensor[0].numel()))
        return self

    def clips(self, samples: Tensor) -> Tensor:
        """For a recording of a whole number of them."""
        return samples.reshape(-1, self.clip_seconds * self.rate)

    def song(self, vectors: Tensor) -> Tensor:
        """From what calling the model gave for each clip."""
        return vectors.float().mean(0)

    def save(self, folder: Path) -> Path:
        raise NotImplementedError


class FrameModel(Music):
    def states(self, clips: Tensor) -> list[Tensor]:
        """The frames before the first layer, and after each."""
        raise NotImplementedError

    def forward(self, clips: Tensor) -> Tensor:
        return self.states(clips)[-1].mean(1)


def watched(layers: Any, run: Any) -> list[Tensor]:
    """The input of each of an encoder's layers, then the result of `run`."""
    states: list[Tensor] = []
    hooks = [layer.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0])) for layer in layers]
    last = run().last_hidden_state
    for hook in hooks:
        hook.remove()
    return [*states, last]


class Clap(Music):
    rate = 48000

    def __init__(self, width: int = 128, depths: tuple[int, ...] = (2, 2, 12, 2), heads: int = 4, out: int = 512):
        super().__init__()
        audio = {"patch_embeds_hidden_size": width, "hidden_size": 8 * width, "depths": list(depths)}
        audio["num_attention_heads"] = [heads << stage for stage in range(4)]
        config = transformers.ClapConfig(text_config=dict(TEXT), audio_config=audio, projection_dim=out)
        self.model = transformers.ClapModel(config)
        self.model.logit_scale_a.data.fill_(3)
        self.model.audio_model.audio_encoder.batch_norm.running_var.fill_(200)
        self.extractor = transformers.ClapFeatureExtractor(frequency_min=50, truncation="rand_trunc")
        self.window, self.filters = torch.hann_window(1024), filter_bank(1024, 64, 50, 14000, self.rate, "slaney")

    def hear(self, levels: Tensor) -> Tensor:
        pooled = self.model.audio_model(input_features=levels.to(self.dtype)).pooler_output
        return functional.normalize(self.model.audio_projection(pooled))

    def forward(self, clips: Tensor) -> Tensor:
        # The stock extractor works in NumPy, and would be an easy peer to beat.
        return self.hear(log_mel(clips, self.window, self.filters, 480)[:, None])

    def song(self, vectors: Tensor) -> Tensor:
        return functional.normalize(super().song(vectors), dim=0)

    def text(self, ids: Tensor) -> Tensor:
        pooled = self.model.text_model(input_ids=ids[None]).pooler_output
        return functional.normalize(self.model.text_projection(pooled))[0]

    def settings(self) -> Settings:
        return {**json.loads(self.model.config.to_json_string()), "architectures": ["ClapModel"]}

    def save(self, folder: Path) -> Path:
        preprocessor = json.loads(self.extractor.to_json_string())
        return write_folder(
            folder, self.model.state_dict(), True, config=self.settings(), preprocessor_config=preprocessor
        )


class Mert(FrameModel):
    clip_seconds = 5

    def __init__(self, width: int = 768, layers: int = 12, channels: int = 512, **settings: Any):
        super().__init__()
        sizes = {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": width // 64}
        sizes |= {"intermediate_size": 4 * width, **settings}
        self.model = transformers.HubertModel(transformers.HubertConfig(conv_dim=[channels] * 7, **sizes))

    def clips(self, samples: Tensor) -> Tensor:
        return super().clips(standardized(samples))

    def states(self, clips: Tensor) -> list[Tensor]:
        return watched(self.model.encoder.layers, lambda: self.model(clips.to(self.dtype)))

    def settings(self) -> Settings:
        own = {"architectures": ["MERTModel"], "model_type": "mert_model", "sample_rate": self.rate}
        return {**self.model.config.to_dict(), **own}

    def save(self, folder: Path) -> Path:
        preprocessor = {"sampling_rate": self.rate, "do_normalize": True}
        return write_folder(
            folder, self.model.state_dict(), True, config=self.settings(), preprocessor_config=preprocessor
        )


class Clamp3(Music):
    clip_seconds = 5
    chunk = 128

    def __init__(self, width: int = 768, layers: int = 12, **settings: Any):
        super().__init__()
        self.mert = Mert(width, layers, **settings)
        sizes = {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": width // 64}
        config = transformers.BertConfig(
            vocab_size=1, intermediate_size=4 * width, max_position_embeddings=128, **sizes
        )
        self.model = holder(
            audio_model=transformers.BertModel(config),
            audio_proj=nn.Linear(width, width),
            text_model=transformers.XLMRobertaModel(transformers.XLMRobertaConfig(**TEXT)),
            text_proj=nn.Linear(TEXT["hidden_size"], width),
            symbolic_proj=nn.Linear(2, 2),
        )

    def clips(self, samples: Tensor) -> Tensor:
        return self.mert.clips(samples)

    def forward(self, clips: Tensor) -> Tensor:
        return torch.stack([state.mean(1) for state in self.mert.states(clips)]).mean(0)

    def in_chunks(self, items: Tensor, encode: Any, project: nn.Module) -> Tensor:
        chunks = list(items.split(self.chunk))
        weights = torch.tensor([len(chunk) / len(items) for chunk in chunks], device=items.device)
        chunks[-1] = items[-self.chunk :]
        return weights @ torch.cat([project(encode(each[None]).last_hidden_state.mean(1)) for each in chunks]).float()

    def song(self, vectors: Tensor) -> Tensor:
        framed = functional.pad(vectors, (0, 0, 1, 1))
        return self.in_chunks(framed, lambda x: self.model.audio_model(inputs_embeds=x), self.model.audio_proj)

    def text(self, ids: Tensor) -> Tensor:
        return self.in_chunks(ids, self.model.text_model, self.model.text_proj)

    def save(self, folder: Path) -> Path:
        self.mert.save(folder / "MERT-v1-95M")
        torch.save({"model": self.model.state_dict(), "epoch": 1}, folder / "weights_clamp3_saas.pth")
        return folder


def along_time(convolution: Any, x: Tensor) -> Tensor:
    result: Tensor = convolution(x.transpose(1, 2)).transpose(1, 2)
    return result


def numbered(parts: dict[int, nn.Module]) -> Any:
    """The parts of a sequence that have weights."""
    return nn.ModuleDict({str(number): part for number, part in parts.items()})


class Mert2(FrameModel):
    """There is no stock class. Names and arithmetic follow the publisher's."""

    clip_seconds = 30

    def __init__(self, width: int = 1024, layers: int = 24, middle: int = 512, depths: tuple[int, ...] = (3, 4, 5)):
        super().__init__()
        self.channels, self.depths, self.heads, self.base = [128, middle, width], depths, width // 64, 9000
        self.window, self.filters = torch.hann_window(2048), filter_bank(2048, 128, 0, 12000, self.rate, "htk")
        self.feature_extractor = holder(mel_mean=torch.full([128], 7.0), mel_std=torch.full([128], 18.0))
        self.subsampling_module: Any = nn.ModuleList()
        for stage, (size, depth) in enumerate(zip(self.channels, depths)):
            before = self.channels[stage - 1]
            resampling = {0: nn.LayerNorm(before, 1e-6), 2: nn.Conv1d(before, size, 2, 2)} if stage else {}
            convnext = nn.ModuleList(self.new_convnext(size) for _ in range(depth))
            self.subsampling_module.append(holder(resampling_layer=numbered(resampling), convnext_layers=convnext))
        self.layers: Any = nn.ModuleList(self.new_block(width) for _ in range(layers))

    @staticmethod
    def new_convnext(width: int) -> Any:
        response = holder(weight=torch.full([1, 1, 4 * width], 0.3), bias=torch.zeros(1, 1, 4 * width))
        pointwise = {0: nn.LayerNorm(width, 1e-6), 1: nn.Linear(width, 4 * width), 3: response}
        return holder(
            depthwise_block=numbered({1: nn.Conv1d(width, width, 7, padding=3, groups=width)}),
            pointwise_block=numbered({**pointwise, 4: nn.Linear(4 * width, width)}),
        )

    @staticmethod
    def new_block(width: int) -> Any:
        convolutions = {
            1: nn.Conv1d(width, 2 * width, 1, bias=False),
            3: nn.Conv1d(width, width, 31, padding=15, groups=width, bias=False),
            4: numbered({1: nn.LayerNorm(width)}),
            6: nn.Conv1d(width, width, 1, bias=False),
        }
        return holder(
            **{f"{name}_layer_norm": nn.LayerNorm(width) for name in ("ffn1", "attn", "ffn2", "final")},
            **{f"ffn{n}": holder(w_1=nn.Linear(width, 4 * width), w_2=nn.Linear(4 * width, width)) for n in (1, 2)},
            attn=holder(**{f"{name}_proj": nn.Linear(width, width) for name in ("query", "key", "value", "out")}),
            conv_module=holder(layer_norm=nn.LayerNorm(width), conv_block=numbered(convolutions)),
        )

    def subsample(self, x: Tensor) -> Tensor:
        for stage in self.subsampling_module:
            if stage.resampling_layer:
                x = along_time(stage.resampling_layer["2"], stage.resampling_layer["0"](x))
            for layer in stage.convnext_layers:
                norm, up, response, down = layer.pointwise_block.values()
                inner = functional.gelu(up(norm(along_time(layer.depthwise_block["1"], x))))
                lengths = torch.linalg.vector_norm(inner, dim=1, keepdim=True)
                gains = 1 + response.weight * lengths / (lengths.mean(-1, keepdim=True) + 1e-6)
                x = x + down(torch.addcmul(response.bias, inner, gains))
        return x

    def attend(self, attn: Any, x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        def heads(projection: nn.Module) -> Any:
            return projection(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)

        def turned(projection: nn.Module) -> Tensor:
            a, b = heads(projection).chunk(2, -1)
            return torch.cat([a * cosines - b * sines, b * cosines + a * sines], -1)

        mixed = functional.scaled_dot_product_attention(
            turned(attn.query_proj), turned(attn.key_proj), heads(attn.value_proj)
        )
        result: Tensor = attn.out_proj(mixed.transpose(1, 2).flatten(2))
        return result

    def states(self, clips: Tensor) -> list[Tensor]:
        levels = log_mel(clips, self.window, self.filters, 240)[:, :-1]
        x = self.subsample(((levels - self.feature_extractor.mel_mean) / self.feature_extractor.mel_std).to(self.dtype))
        frequencies = 1 / self.base ** (torch.arange(0, 64, 2, device=x.device) / 64)
        angles = torch.arange(x.shape[1], device=x.device)[:, None] * frequencies
        cosines, sines = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        states = [x]
        for layer in self.layers:
            x = x + 0.5 * layer.ffn1.w_2(functional.gelu(layer.ffn1.w_1(layer.ffn1_layer_norm(x))))
            x = x + self.attend(layer.attn, layer.attn_layer_norm(x), cosines, sines)
            up, depthwise, norm, down = layer.conv_module.conv_block.values()
            inner = depthwise(functional.glu(up(layer.conv_module.layer_norm(x).transpose(1, 2)), 1)).transpose(1, 2)
            x = x + along_time(down, functional.gelu(norm["1"](inner)))
            x = x + 0.5 * layer.ffn2.w_2(functional.gelu(layer.ffn2.w_1(layer.ffn2_layer_norm(x))))
            states.append(x := layer.final_layer_norm(x))
        return states

    def settings(self) -> Settings:
        width = self.channels[-1]
        own = {"architectures": ["MERT2Model"], "model_type": "mert2", "context_seconds": 360, "hidden_size": width}
        own |= {"intermediate_size": 4 * width, "num_hidden_layers": len(self.layers), "layer_norm_eps": 1e-5}
        own |= {"num_attention_heads": self.heads, "rotary_embedding_base": self.base, "conv_depthwise_kernel_size": 31}
        own |= {"subsampling_channels": self.channels, "subsampling_depths": self.depths, "num_mel_bins": 128}
        own |= {"subsampling_layer_norm_eps": 1e-6, "sampling_rate": self.rate}
        return own | {"n_fft": 2048, "win_length": 2048, "hop_length": 240}

    def tensors(self) -> dict[str, Tensor]:
        stored = {"feature_extractor.spectrogram.window": self.window, "feature_extractor.mel_scale.fb": self.filters}
        return {**self.state_dict(), **stored}

    def save(self, folder: Path) -> Path:
        return write_folder(folder, self.tensors(), config=self.settings())


class Muq(FrameModel):
    mean, deviation = 6.768444971712967, 18.417922652295623

    def __init__(self, width: int = 1024, layers: int = 12, channels: int = 512):
        super().__init__()
        self.sizes = {"encoder_dim": width, "encoder_depth": layers, "conv_dim": channels}
        self.conformer: Settings = {"num_attention_heads": width // 64, "intermediate_size": 4 * width}
        self.conformer |= {"position_embeddings_type": "rotary", "rotary_embedding_base": 9000, "hidden_act": "swish"}
        self.conformer |= {"conv_depthwise_kernel_size": 31, "layer_norm_eps": 1e-3}
        config = transformers.Wav2Vec2ConformerConfig(hidden_size=width, num_hidden_layers=layers, **self.conformer)
        stages = nn.ModuleList(
            holder(
                conv1=nn.Conv2d(before, channels, 3, 2, 1),
                conv2=nn.Conv2d(channels, channels, 3, 1, 1),
                conv3=nn.Conv2d(before, channels, 3, 2, 1),
                **{f"bn{number}": nn.BatchNorm2d(channels) for number in (1, 2, 3)},
            )
            for before in (1, channels)
        )
        self.model = holder(
            conv=holder(conv=stages, linear=nn.Linear(32 * channels, width)),
            conformer=Wav2Vec2ConformerEncoder(config),
            linear=nn.Linear(2, 2),
            cls_token=torch.zeros(2),
        )
        self.window, self.filters = torch.hann_window(2048), filter_bank(2048, 128, 0, 12000, self.rate, "htk")

    def states(self, clips: Tensor) -> list[Tensor]:
        levels = (log_mel(clips, self.window, self.filters, 240)[:, :-1] - self.mean) / self.deviation
        x = levels.transpose(1, 2)[:, None].to(self.dtype)
        for stage in self.model.conv.conv:
            x = (stage.bn2(stage.conv2(stage.bn1(stage.conv1(x)).relu())) + stage.bn3(stage.conv3(x))).relu()
        x = self.model.conv.linear(x.flatten(1, 2).transpose(1, 2))
        return watched(self.model.conformer.layers, lambda: self.model.conformer(x))

    def settings(self) -> Settings:
        front = {"n_mels": 128, "hop_length": 240, "label_rate": 25, "features": ["melspec_2048"]}
        stat = {"melspec_2048_mean": self.mean, "melspec_2048_std": self.deviation}
        # The sizes at the top count, not these.
        return {**self.sizes, **front, "stat": stat, "w2v2_config": {**self.conformer, "num_hidden_layers": 24}}

    def save(self, folder: Path) -> Path:
        return write_folder(folder, self.state_dict(), config=self.settings())


class MuqMulan(Music):
    def __init__(self, width: int = 1024, layers: int = 12, channels: int = 512, inner: int = 768, out: int = 512):
        super().__init__()
        text = TEXT["hidden_size"]
        self.mulan = holder(
            audio=holder(model=Muq(width, layers, channels), proj=nn.Linear(width, inner), aggregator=nn.Linear(2, 1)),
            audio_to_latents=nn.Linear(inner, out),
            text=holder(
                model=transformers.XLMRobertaModel(transformers.XLMRobertaConfig(**TEXT)),
                transformer=holder(layers=nn.ModuleList(self.new_adapter_layer(text) for _ in range(2))),
            ),
            text_to_latents=nn.Linear(text, out),
            contrast=holder(temperatures=torch.zeros(1)),
        )

    @staticmethod
    def new_adapter_layer(width: int) -> nn.Module:
        inner = width * 4 * 2 // 3
        attention = holder(
            norm=holder(learned_gamma=torch.ones(width)),
            to_q=nn.Linear(width, 96, bias=False),
            to_kv=nn.Linear(width, 192, bias=False),
            q_scale=torch.ones(32),
            k_scale=torch.ones(32),
            to_out=numbered({0: nn.Linear(96, width, bias=False)}),
        )
        feed_forward = {0: holder(learned_gamma=torch.ones(width)), 1: nn.Linear(width, 2 * inner, bias=False)}
        return nn.ModuleList([attention, numbered({**feed_forward, 4: nn.Linear(inner, width, bias=False)})])

    def forward(self, clips: Tensor) -> Tensor:
        frames = self.mulan.audio.proj(self.mulan.audio.model.states(clips)[-1])
        return functional.normalize(self.mulan.audio_to_latents(frames.mean(1)))

    def text(self, ids: Tensor) -> Tensor:
        x = self.mulan.text.model(ids[None]).last_hidden_state[0]
        for attention, feed_forward in self.mulan.text.transformer.layers:
            y = functional.layer_norm(x, x.shape[1:], attention.norm.learned_gamma)
            parts = (attention.to_q(y), *attention.to_kv(y).chunk(2, -1))
            queries, keys, values = (part.unflatten(1, (3, 32)).transpose(0, 1) for part in parts)
            queries = functional.normalize(queries, dim=-1) * attention.q_scale
            keys = functional.normalize(keys, dim=-1) * attention.k_scale
            x = x + attention.to_out["0"](((8 * queries @ keys.mT).softmax(-1) @ values).transpose(0, 1).flatten(1))
            norm, up, down = feed_forward.values()
            value, gate = up(functional.layer_norm(x, x.shape[1:], norm.learned_gamma)).chunk(2, -1)
            x = x + down(value * functional.gelu(gate))
        return functional.normalize(self.mulan.text_to_latents(x.mean(0)), dim=0)

    def settings(self) -> Settings:
        return {
            "mulan": {"sr": self.rate, "clip_secs": 10, "dim_latent": self.mulan.text_to_latents.out_features},
            "audio_model": {"name": "OpenMuQ/MuQ-large-msd-iter", "use_layer_idx": -1},
            "text_model": {"name": "xlm-roberta-base", "model_dim": None},
            "audio_transformer": {"dim": self.mulan.audio.proj.out_features, "tf_depth": 0},
            "text_transformer": {"dim": TEXT["hidden_size"], "tf_depth": 2, "heads": 3, "dim_head": 32, "ff_mult": 4},
        }

    def save(self, folder: Path) -> Path:
        write_folder(folder / "MuQ-large-msd-iter", {}, config=self.mulan.audio.model.settings())
        return write_folder(folder, self.state_dict(), True, config=self.settings())


MODELS: dict[str, type[Music]] = {"clap": Clap, "mert": Mert, "clamp3": Clamp3, "mert2": Mert2, "muq": Muq}
MODELS["muq_mulan"] = MuqMulan


def synthetic_music(samples: int, rate: int, seed: int = 0) -> Tensor:
    """Tones that come and go, over noise that keeps every band above the rounding of its spectrum."""
    generator = torch.Generator().manual_seed(seed)
    time = torch.arange(samples, dtype=torch.float64) / rate
    signal = 0.01 + 0.03 * torch.randn(samples, generator=generator)
    for pitch, pace in torch.rand(4, 2, generator=generator):
        signal += 0.15 * torch.sin(600 * 30**pitch * time) * torch.sin((0.3 + 9 * pace) * time) ** 2
    return signal
