"""PyTorch's side of the rows that time one op forward and backward."""

import base64
import math

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel


def channels_last(device, dtype, batch, channels, *sides):
    return torch.randn(batch, *sides, channels, dtype=dtype, device=device).movedim(-1, 1)


def both_ways(forward, *inputs):
    leaves = [x.detach().requires_grad_() for x in inputs]
    upstream = torch.randn_like(forward(*leaves))
    return lambda: torch.autograd.grad(forward(*leaves), leaves, upstream)


def attention(device, dtype, batch, heads, tokens, size):
    def forward(*inputs):
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return F.scaled_dot_product_attention(*inputs)

    packed = torch.randn(3, batch, tokens, heads, size, dtype=dtype, device=device)
    return both_ways(forward, *packed.transpose(2, 3))


def layer_norm(device, dtype, batch, tokens, features):
    x, affine = (torch.randn(shape, dtype=dtype, device=device) for shape in [(batch, tokens, features), (2, features)])
    return both_ways(lambda x, *affine: F.layer_norm(x, [features], *affine), x, *affine)


def group_norm(device, dtype, batch, channels, side, groups):
    x = channels_last(device, dtype, batch, channels, side, side)
    affine = torch.randn(2, channels, dtype=dtype, device=device)
    return both_ways(lambda x, *affine: F.group_norm(x, groups, *affine), x, *affine)


def roi_align(device, dtype, batch, channels, side, boxes, bins):
    import torchvision

    sizes = torch.rand(batch, boxes, 2, dtype=dtype, device=device) * 22 + 6
    corners = torch.rand_like(sizes) * (side - 1 - sizes)
    rois = list(torch.cat([corners, corners + sizes], 2))
    # Row-major, which this kernel and the next are written for.
    x = torch.randn(batch, channels, side, side, dtype=dtype, device=device)
    return both_ways(lambda x: torchvision.ops.roi_align(x, rois, bins, sampling_ratio=2), x)


def grid_sample(device, dtype, batch, channels, side, height, width):
    turn = torch.tensor([[0.9, 0.3, 0], [-0.3, 0.9, 0]], dtype=dtype, device=device).expand(batch, 2, 3)
    grid = F.affine_grid(turn, [batch, 1, height, width], align_corners=False)
    x = torch.randn(batch, channels, side, side, dtype=dtype, device=device)
    return both_ways(lambda x, grid: F.grid_sample(x, grid, align_corners=False), x, grid)


def conv3d(device, dtype, batch, side, inputs, outputs, transposed):
    x = channels_last(device, dtype, batch, inputs, side, side, side)
    if transposed:
        weight = channels_last(device, dtype, inputs, outputs, 2, 2, 2)
        return both_ways(lambda x, weight: F.conv_transpose3d(x, weight, stride=2), x, weight)
    weight = channels_last(device, dtype, outputs, inputs, 3, 3, 3)
    return both_ways(lambda x, weight: F.conv3d(x, weight, padding=1), x, weight)


def decoded(device, shape, strides, dtype, requiresGrad, float32):
    values = torch.frombuffer(bytearray(base64.b64decode(float32)), dtype=torch.float32).reshape(shape)
    # PyTorch's indices are int64.
    own = torch.empty_strided(shape, strides, dtype=getattr(torch, dtype.replace("int32", "int64")), device=device)
    return own.copy_(values).requires_grad_(requiresGrad)


def expression(device, dtype, text, inputs, upstream, norms, tolerance):
    """A row of bench/op-table.ts."""
    from torchvision import ops

    inputs = [decoded(device, **each) for each in inputs]
    upstream = upstream and decoded(device, **upstream)
    leaves = [x for x in inputs if x.requires_grad]
    forward = eval(f"lambda: {text}", {"torch": torch, "F": F, "ops": ops, "device": device, **dict(zip("abc", inputs))})

    def run():
        output = forward()
        if upstream is None:
            return [output]
        for leaf in leaves:
            leaf.grad = None
        output.backward(upstream)
        return [output, *(leaf.grad for leaf in leaves)]

    own = [each.detach().double().norm().item() for each in run()]
    if not all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(own, norms, strict=True)):
        raise RuntimeError(f"{text} has the norms {own} in PyTorch, and {norms} in halfcore")
    return run


OPS = [expression, attention, layer_norm, group_norm, roi_align, grid_sample, conv3d]
