"""Usage: exchange.py <module> <function>. Arguments come as JSON on stdin, and the result leaves on stdout."""

import base64
import importlib
import json
import sys

import numpy
import torch


def decode(value):
    """Every float becomes float64 and every integer int64, whatever halfcore holds it in."""
    if "infinity" in value:
        return numpy.inf
    if "float64" not in value:
        return value
    data = numpy.frombuffer(base64.b64decode(value["float64"]), dtype=numpy.float64)
    tensor = torch.tensor(data).reshape(value["shape"])
    if "float" in value["dtype"]:
        return tensor.requires_grad_(value["wantsGradient"])
    return tensor.bool() if value["dtype"] == "bool" else tensor.long()


def encode(tensor):
    data = tensor.detach().double().numpy().tobytes()
    return {"shape": list(tensor.shape), "float64": base64.b64encode(data).decode()}


if __name__ == "__main__":
    function = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
    json.dump(function(*json.load(sys.stdin.buffer, object_hook=decode)), sys.stdout, default=encode)
