"""LoRA adapters, against `transformers` with the same changes added to its weights."""

import json

import gguf
import numpy as np
import pytest
import torch
from architectures.harness import Transformers, assert_close
from architectures.tasks import EXACT, Logits
from safetensors.torch import save_file
from support.program import inferrel, refusal
from transformers.pytorch_utils import Conv1D

RANK, ALPHA = 4, 6.0
TASK = Logits(length=20)
DELTA_NET = {"head_dim": 16, "layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
DELTA_NET |= {"linear_num_value_heads": 4, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
# Between them they permute rows and columns, transpose, and split a matrix.
MODELS = {
    "llama": Transformers("LlamaForCausalLM"),
    "gpt2": Transformers("GPT2LMHeadModel"),
    "qwen35": Transformers("Qwen3_5ForCausalLM", DELTA_NET),
    "phi3": Transformers("Phi3ForCausalLM"),
}


class Adapted:
    def __init__(self, name, path, **settings):
        self.model = MODELS[name].instantiate()
        self.base, self.adapter = path / "base", path / "adapter"
        self.model.save_pretrained(self.base)
        self.pairs = {}
        for target, module in self.model.named_modules():
            if isinstance(module, (torch.nn.Linear, Conv1D)) and target != "lm_head":
                outputs, inputs = (module.weight.T if isinstance(module, Conv1D) else module.weight).shape
                self.pairs[target] = torch.randn(RANK, inputs) / inputs**0.5, torch.randn(outputs, RANK) / 8
        self.adapter.mkdir()
        self.tensors = {
            f"base_model.model.{target}.lora_{letter}.weight": half
            for target, pair in self.pairs.items()
            for letter, half in zip("AB", pair)
        }
        self.save({"fan_in_fan_out": name == "gpt2", **settings})

    def save(self, settings):
        config = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "alpha_pattern": {}, **settings}
        (self.adapter / "adapter_config.json").write_text(json.dumps(config))
        save_file(self.tensors, self.adapter / "adapter_model.safetensors")

    def expected(self, scale):
        for target, (down, up) in self.pairs.items():
            module = self.model.get_submodule(target)
            module.weight += scale * ((up @ down).T if isinstance(module, Conv1D) else up @ down)
        return TASK.transformers(self.model)


@pytest.mark.parametrize("name", MODELS)
def test_peft(name, tmp_path):
    case = Adapted(name, tmp_path)
    assert_close(TASK.inferrel(case.base, *EXACT, "--lora", case.adapter), case.expected(ALPHA / RANK))


def test_strengths_add_up(tmp_path):
    case = Adapted("llama", tmp_path, use_rslora=True)
    flags = ["--lora", case.adapter, "--lora-scaled", f"{case.adapter}:-0.25"]
    assert_close(TASK.inferrel(case.base, *EXACT, *flags), case.expected(0.75 * ALPHA / RANK**0.5))


def test_gguf_adapter_on_either_form_of_the_model(tmp_path):
    case = Adapted("llama", tmp_path)
    names = {"self_attn.v_proj": "attn_v", "mlp.down_proj": "ffn_down"}
    case.pairs = {target: pair for target, pair in case.pairs.items() if target.split(".", 3)[3] in names}
    writer = gguf.GGUFWriter(tmp_path / "adapter.gguf", "llama")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", ALPHA)
    for target, pair in case.pairs.items():
        _, _, layer, module = target.split(".", 3)
        for letter, half in zip("ab", pair):
            writer.add_tensor(f"blk.{layer}.{names[module]}.weight.lora_{letter}", half.numpy())
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        step()
    inferrel("convert", case.base, "-o", tmp_path / "base.gguf")
    expected = case.expected(ALPHA / RANK)
    flags = ["--lora", tmp_path / "adapter.gguf"]
    for model in (case.base, tmp_path / "base.gguf"):
        assert_close(TASK.inferrel(model, *EXACT, *flags), expected)
    quantized = TASK.inferrel(case.base, "-q", "Q8_0", *flags)
    assert np.median(np.abs(quantized - expected)) < 0.03 * expected.std()


def test_what_cannot_be_honoured_is_refused(tmp_path):
    case = Adapted("llama", tmp_path, use_dora=True)
    inspect = ["inspect", case.base, "--lora", case.adapter]
    assert "use_dora" in refusal(*inspect)

    case.save({})
    assert "not merged" in refusal("convert", case.base, "--lora", case.adapter, "-o", tmp_path / "base.gguf")
    inferrel("convert", case.base, "-o", tmp_path / "base.gguf")
    assert "needs the model's folder" in refusal("inspect", tmp_path / "base.gguf", "--lora", case.adapter)

    case.tensors = {name.replace("layers.1", "layers.7"): half for name, half in case.tensors.items()}
    case.save({})
    assert "layers.7" in refusal(*inspect)

    case.tensors["base_model.model.lm_head.weight"] = torch.zeros(2, 2)
    case.save({})
    assert "lm_head.weight is not half of a LoRA pair" in refusal(*inspect)
