"""Each op of the table in PyTorch's terms. Functions take halfcore's names and options."""

import math
import re

import torch
import torch.nn.functional as F
import torchvision


def pair(value):
    return value if isinstance(value, list) else [value, value]


def wide(value):
    return value if torch.is_tensor(value) else torch.tensor(value, dtype=torch.float64)


def edges(padding, sizes, spans, strides):
    """Any form of padding as F.pad takes it: left, right, top, bottom."""
    if padding == "same":
        totals = [max((math.ceil(n / s) - 1) * s + k - n, 0) for n, k, s in zip(sizes, spans, strides)]
        padding = [part for total in totals for part in (total // 2, total - total // 2)]
    padding = pair(0 if padding == "valid" else padding)
    top, bottom, left, right = padding if len(padding) == 4 else [padding[0]] * 2 + [padding[1]] * 2
    return [left, right, top, bottom]


def spans_of(weight, dilation):
    return [d * (k - 1) + 1 for k, d in zip(weight.shape[2:], pair(dilation))]


def activate(x, activation):
    if isinstance(activation, dict):
        return F.leaky_relu(x, activation["leakyRelu"])
    return getattr(F, activation)(x) if activation else x


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1, activation=None):
    x = F.pad(x, edges(padding, x.shape[2:], spans_of(weight, dilation), pair(stride)))
    return activate(F.conv2d(x, weight, bias, stride, 0, dilation, groups), activation)


def conv_transpose2d(x, weight, bias=None, stride=1, padding=0, output_padding=0, dilation=1, groups=1):
    sizes = [n * s for n, s in zip(x.shape[2:], pair(stride))]
    spans = spans_of(weight, dilation)
    if padding == "same":
        output_padding = [max(s - k, 0) for s, k in zip(pair(stride), spans)]
    whole = F.conv_transpose2d(x, weight, bias, stride, 0, output_padding, groups, dilation)
    return F.pad(whole, [-edge for edge in edges(padding, sizes, spans, pair(stride))])


def pooling(pool, fill):
    def run(x, kernel, stride=None, padding=0, ceil_mode=False):
        left, right, top, bottom = edges(padding, x.shape[2:], pair(kernel), pair(stride or kernel))
        if (left, top) == (right, bottom):
            return pool(x, kernel, stride, (top, left), ceil_mode=ceil_mode)
        return pool(F.pad(x, [left, right, top, bottom], value=fill), kernel, stride)

    return run


def interpolate(x, size=None, scale=None, mode="nearest", align_corners=None):
    return F.interpolate(x, size, scale and [float(s) for s in pair(scale)], mode, align_corners)


def batch_norm(x, running_mean=None, running_var=None, residual=0, activation=None, **options):
    return activate(F.batch_norm(x, running_mean, running_var, **options) + residual, activation)


def conv_batch_norm(x, weight, conv_options, **norm_options):
    return batch_norm(conv2d(x, weight, **conv_options), **norm_options)


def nms(boxes, scores, iou_threshold=0.5, score_threshold=-math.inf, classes=None, max_output=None):
    classes = torch.zeros(len(scores)) if classes is None else classes
    kept = []
    for label in classes.unique():
        members = torch.nonzero((classes == label) & (scores > score_threshold))[:, 0]
        kept += members[torchvision.ops.nms(boxes[members], scores[members], iou_threshold)].tolist()
    return torch.tensor(sorted(kept, key=lambda i: (-scores[i], i))[:max_output])


def nms_padded(boxes, scores, max_output, classes=None, **options):
    classes = [None] * len(boxes) if classes is None else classes
    kept = [nms(b, s, classes=c, max_output=max_output, **options) for b, s, c in zip(boxes, scores, classes)]
    padded = [F.pad(indices, [0, max_output - len(indices)], value=-1) for indices in kept]
    return torch.stack(padded), torch.tensor([len(indices) for indices in kept])


def box_iou(a, b):
    return torchvision.ops.box_iou(a, b) if a.ndim == 2 else torch.stack([box_iou(*image) for image in zip(a, b)])


def reducing(reduce):
    return lambda x, dim=None, keepdim=False, **options: reduce(
        x, dim=list(range(x.ndim)) if dim is None else dim, keepdim=keepdim, **options
    )


def extreme(reduce, combine):
    def run(x, initial=None, **options):
        result = reducing(reduce)(x, **options)
        return result if initial is None else combine(result, wide(initial))

    return run


def with_fill(pick):
    """Index -1 picks an extra slice that holds the fill."""

    def run(x, dim, index, fill=math.nan):
        extra = torch.full_like(x.narrow(dim, 0, 1), fill)
        return pick(torch.cat([x, extra], dim), dim, index % (x.shape[dim] + 1))

    return run


def scatter(x, dim, index, source):
    # A slice at a time, since torch.scatter leaves repeated indices open.
    for indices, values in zip(index.split(1, dim), source.split(1, dim)):
        x = x.scatter(dim, indices, values)
    return x


def scatter_add(x, dim, index, source):
    # PyTorch takes a source larger than the index, but not in backward.
    return x.scatter_add(dim, index, source[tuple(slice(size) for size in index.shape)])


def topk(x, k, dim=-1):
    # torch.topk leaves the order of ties open.
    ordered = torch.sort(x, dim=dim, descending=True, stable=True)
    return [part.narrow(dim, 0, min(k, x.shape[dim])) for part in ordered]


def cross_entropy(x, target, **options):
    # PyTorch's mean over nothing is NaN, and halfcore's is 0.
    return F.cross_entropy(x, target, **options).nan_to_num()


def on_tensors(function):
    return lambda *operands: function(*map(wide, operands))


OPS = {
    **{name: on_tensors(getattr(torch, name)) for name in "minimum maximum eq ne lt le gt ge where".split()},
    **{name: getattr(F, name) for name in "silu gelu softplus dropout adaptive_avg_pool2d mse_loss linear".split()},
    "floor_div": on_tensors(torch.floor_divide),
    "remainder": on_tensors(torch.remainder),
    "is_na_n": torch.isnan,
    "is_finite": torch.isfinite,
    "leaky_relu": lambda x, slope=0.01: F.leaky_relu(x, slope),
    **{name: reducing(getattr(torch, name)) for name in "sum mean any all".split()},
    "variance": reducing(torch.var),
    "log_sum_exp": lambda x, **options: reducing(torch.logsumexp)(x, **options) if x.ndim else x.logsumexp(0),
    "max": extreme(torch.amax, torch.maximum),
    "min": extreme(torch.amin, torch.minimum),
    "sort": lambda x, **options: torch.sort(x, stable=True, **options),
    "topk": topk,
    "scatter": scatter,
    "scatter_add": scatter_add,
    "expand": torch.Tensor.expand,
    "slice": lambda x, dim, start, end=None, step=1: x.movedim(dim, 0)[start:end:step].movedim(0, dim),
    "meshgrid": lambda a, b: torch.meshgrid(a, b, indexing="ij"),
    "pad": lambda x, pairs, value=0: F.pad(x, [edge for both in reversed(pairs) for edge in both], value=value),
    "index_select": with_fill(torch.index_select),
    "gather": with_fill(torch.gather),
    "one_hot": lambda index, classes: F.one_hot(index + 1, classes + 1)[..., 1:],
    "max_pool2d": pooling(F.max_pool2d, -math.inf),
    "avg_pool2d": pooling(F.avg_pool2d, 0),
    "interpolate": interpolate,
    "cross_entropy": cross_entropy,
    "binary_cross_entropy_with_logits": F.binary_cross_entropy_with_logits,
    "sigmoid_focal_loss": lambda x, target, reduction="mean", **options: torchvision.ops.sigmoid_focal_loss(
        x, target, reduction=reduction, **options
    ),
    "smooth_l1_loss": F.smooth_l1_loss,
    **{op.__name__: op for op in (conv2d, conv_transpose2d, batch_norm, conv_batch_norm, nms, nms_padded, box_iou)},
}


def snake_case(name):
    return re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), name)


def fill_in(value, inputs):
    if isinstance(value, list):
        return [fill_in(item, inputs) for item in value]
    if isinstance(value, dict):
        return inputs[value["input"]] if "input" in value else {k: fill_in(v, inputs) for k, v in value.items()}
    return value


def run_trial(op, args, inputs, upstreams):
    args = fill_in(args, inputs)
    options = {snake_case(k): v for k, v in args.pop().items()} if isinstance(args[-1], dict) else {}
    name = snake_case(op)
    result = (OPS.get(name) or getattr(torch, name))(*args, **options)
    outputs = [result] if torch.is_tensor(result) else list(result)
    if any(x.requires_grad for x in inputs):
        sum((y * upstream).sum() for y, upstream in zip(outputs, upstreams)).backward()
    return {"outputs": outputs, "gradients": [x.grad for x in inputs]}


def run_trials(trials):
    return [run_trial(**trial) for trial in trials]
