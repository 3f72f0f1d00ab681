"""Layers of PyTorch's, with the state of halfcore's."""

from ops import snake_case
from torch import nn


def run_layer(name, args, options, state, inputs, keywords):
    layer = getattr(nn, name)(*args, **options).double()
    layer.load_state_dict(state)
    output = layer(*inputs, **{snake_case(key): value for key, value in keywords.items()})
    output = output[0] if isinstance(output, tuple) else output
    output.sin().sum().backward()
    return {"output": output, "gradients": {key: each.grad for key, each in layer.named_parameters()}}


def run_layers(layers):
    return [run_layer(**layer) for layer in layers]
