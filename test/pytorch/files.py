import argparse
import pickle
import zipfile
from collections import Counter

import huggingface_hub
import numpy
import safetensors
import torch
import torchvision
from safetensors.torch import save_file


def write(path, entries, metadata):
    """`entries` lists a name, a dtype and the values of each tensor."""
    save_file({name: values.to(getattr(torch, dtype)) for name, dtype, values in entries}, path, metadata)


def read(path):
    with safetensors.safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}
        entries = [[name, str(values.dtype).removeprefix("torch."), values] for name, values in tensors.items()]
        return {"entries": entries, "metadata": file.metadata()}


def training_state():
    """What a trainer saves, with each kind of view. The files in test/io/torch are this."""
    grid = torch.arange(24.0).reshape(2, 3, 4)
    model = torch.nn.Linear(2, 1).half().requires_grad_(False)
    model.weight[:], model.bias[:] = torch.tensor([0.5, -2]), 3
    tagged = torch.tensor([True, False])
    tagged.note = "an attribute"
    return {
        "model": model.state_dict(),
        "views": [grid.permute(2, 0, 1)[1::2, 1], grid[1, 2, 3], grid[0, 0].expand(2, 4), grid[:, :0]],
        "parameter": torch.nn.Parameter(torch.tensor([1.5], dtype=torch.bfloat16)),
        "optimizer": {"state": {0: {"step": torch.tensor(2**40)}}, "param_groups": [{"lr": 0.1, "betas": (0.9, None)}]},
        "größe": tagged,
        "left out": [-(2**70), "text", b"bytes", {1}, torch.Size([2]), torch.device("cpu"), torch.half, Counter([1])],
    }


def write_training_state(path, zipped, protocol):
    torch.save(training_state(), path, _use_new_zipfile_serialization=zipped, pickle_protocol=protocol)


def write_every_dtype(folder, names):
    """Every byte as each dtype, in both formats. Returns the values."""
    stored = torch.arange(256, dtype=torch.uint8)
    tensors = {name: (stored % 2 if name == "bool" else stored // 4 if name.endswith("64") else stored).clone() for name in names}
    tensors = {name: values.view(getattr(torch, name)) for name, values in tensors.items()}
    torch.save(tensors, f"{folder}/all.pth")
    save_file(tensors, f"{folder}/all.safetensors")
    return [values.double() for values in tensors.values()]


def write_refused(folder):
    layer = torch.nn.Linear(1, 1)
    objects = {
        "module": layer,
        "namespace": {"args": argparse.Namespace(lr=1)},
        "numpy": {"best": numpy.float64(1)},
        "sparse": torch.eye(2).to_sparse(),
        "complex": torch.ones(1, dtype=torch.complex64),
        "negated": torch.ones(1)._neg_view(),
    }
    for name, value in objects.items():
        torch.save(value, f"{folder}/{name}")
    torch.jit.script(layer).save(f"{folder}/script")
    with open(f"{folder}/plain", "wb") as file:
        pickle.dump(layer.state_dict(), file)


def write_detector(folder):
    """Whole, zipped again with deflate, and in shards by Hugging Face's library. Returns each tensor's sum."""
    state = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None).state_dict()
    torch.save(state, f"{folder}/whole.pth")
    with zipfile.ZipFile(f"{folder}/whole.pth") as source:
        with zipfile.ZipFile(f"{folder}/deflated.pth", "w", zipfile.ZIP_DEFLATED) as target:
            for name in source.namelist():
                target.writestr(name, source.read(name))
    for safe in (True, False):
        huggingface_hub.save_torch_state_dict(state, folder, max_shard_size="4MB", safe_serialization=safe)
    return {name: values.double().sum().item() for name, values in state.items()}


def write_large_torch_file(path, count):
    torch.save({"first": counting(0, count), "last": torch.tensor([7])}, path)


def counting(part, count):
    return torch.arange(part * count, (part + 1) * count, dtype=torch.int32)


def write_counting(path, parts, count):
    save_file({str(part): counting(part, count) for part in range(parts)}, path)


def holds_counting(path, count):
    with safetensors.safe_open(path, "pt") as file:
        return [torch.equal(file.get_tensor(name), counting(int(name), count)) for name in file.keys()]
