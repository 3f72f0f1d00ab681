import safetensors
import torch
from safetensors.torch import save_file


def write(path, entries, metadata):
    """`entries` lists a name, a dtype and the values of each tensor."""
    save_file({name: values.to(getattr(torch, dtype)) for name, dtype, values in entries}, path, metadata)


def read(path):
    with safetensors.safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}
        entries = [[name, str(values.dtype).removeprefix("torch."), values] for name, values in tensors.items()]
        return {"entries": entries, "metadata": file.metadata()}


def write_pickle(path, zipped):
    torch.save({"x": torch.ones(2)}, path, _use_new_zipfile_serialization=zipped)


def counting(part, count):
    return torch.arange(part * count, (part + 1) * count, dtype=torch.int32)


def write_counting(path, parts, count):
    save_file({str(part): counting(part, count) for part in range(parts)}, path)


def holds_counting(path, count):
    with safetensors.safe_open(path, "pt") as file:
        return [torch.equal(file.get_tensor(name), counting(int(name), count)) for name in file.keys()]
