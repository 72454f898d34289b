"""Files that torch.save writes, in both its formats."""

import json
import os
import random
from collections import OrderedDict

import pytest
import torch
from support.checkpoints import described, dump, refusal, run_probe

both_formats = pytest.mark.parametrize("zipped", [True, False])


def weights():
    torch.manual_seed(0)
    whole = torch.randn(6, 4, 10)
    return OrderedDict(
        plain=whole,
        tied=whole,
        offset=whole[2],
        transposed=whole[1].T,
        strided=whole[1:5:2, :, 3:9:2],
        half=torch.randn(3, 8).half(),
        scalar=torch.tensor(2.5),
        parameter=torch.nn.Parameter(torch.randn(5)),
    )


def expected(tensors):
    names = {torch.float32: "F32", torch.float16: "F16"}
    return {name: described(names[each.dtype], each.detach().numpy()) for name, each in tensors.items()}


def save(folder, content, zipped=True, name="pytorch_model.bin", **options):
    (folder / "config.json").write_text("{}")
    torch.save(content, folder / name, _use_new_zipfile_serialization=zipped, **options)
    return folder / name


@both_formats
@pytest.mark.parametrize("protocol", [2, 4])
def test_views_read_as_torch_has_them(tmp_path, zipped, protocol):
    save(tmp_path, weights(), zipped, pickle_protocol=protocol)
    assert dump(tmp_path).tensors == expected(weights())


@both_formats
def test_weights_beside_a_trainers_state(tmp_path, zipped):
    content = {"epoch": 3, "loss": 0.5, "optimizer": {"step": torch.zeros(9).double()}, "model": weights()}
    path = save(tmp_path, content, zipped, "weights.pth")
    assert dump(path).tensors == dump(tmp_path).tensors == expected(weights())


def test_shards(tmp_path):
    shards = {name: f"pytorch_model-0000{i % 2 + 1}-of-00002.bin" for i, name in enumerate(weights())}
    for shard in set(shards.values()):
        save(tmp_path, {name: each for name, each in weights().items() if shards[name] == shard}, name=shard)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shards}))
    assert dump(tmp_path).tensors == expected(weights())


@both_formats
def test_a_call_is_named_and_never_made(tmp_path, zipped):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    save(tmp_path, {"weight": MakesFolder()}, zipped)
    assert "would call mkdir" in refusal(tmp_path)
    assert not (tmp_path / "made").exists()


def test_a_view_larger_than_its_storage_is_refused(tmp_path):
    save(tmp_path, {"weight": torch.zeros(1).expand(1 << 20, 1 << 20)})
    assert "outside its storage" in refusal(tmp_path)


@both_formats
def test_damaged_files_are_refused_or_read(tmp_path, zipped):
    path = save(tmp_path, weights(), zipped)
    whole = path.read_bytes()
    for length in (0, 40, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert path.name in refusal(tmp_path)
    seeded = random.Random(1)
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[seeded.randrange(len(whole))] = seeded.randrange(256)
        path.write_bytes(damaged)
        assert run_probe(tmp_path).returncode in (0, 1)
