"""Each op of the table in PyTorch's terms. Functions take halfcore's names and options."""

import math
import re

import torch
import torch.nn.functional as F
import torchvision


def per_axis(value, x):
    return value if isinstance(value, list) else [value] * (x.ndim - 2)


def wide(value):
    return value if torch.is_tensor(value) else torch.tensor(value, dtype=torch.float64)


def edges(padding, sizes, spans, strides):
    """Any form of padding as F.pad takes it: before and after, from the last axis back."""
    if padding == "same":
        totals = [max((math.ceil(n / s) - 1) * s + k - n, 0) for n, k, s in zip(sizes, spans, strides)]
        padding = [part for total in totals for part in (total // 2, total - total // 2)]
    if not isinstance(padding, list):
        padding = [0 if padding == "valid" else padding] * len(sizes)
    both = zip(padding, padding) if len(padding) == len(sizes) else zip(padding[::2], padding[1::2])
    return [edge for pair in reversed(list(both)) for edge in pair]


def spans_of(weight, dilation):
    return [d * (k - 1) + 1 for k, d in zip(weight.shape[2:], per_axis(dilation, weight))]


def activate(x, activation):
    if isinstance(activation, dict):
        return F.leaky_relu(x, activation["leakyRelu"])
    return getattr(F, activation)(x) if activation else x


def conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1, activation=None):
    x = F.pad(x, edges(padding, x.shape[2:], spans_of(weight, dilation), per_axis(stride, x)))
    return activate(getattr(F, f"conv{x.ndim - 2}d")(x, weight, bias, stride, 0, dilation, groups), activation)


def conv_transpose(x, weight, bias=None, stride=1, padding=0, output_padding=0, dilation=1, groups=1):
    strides, spans = per_axis(stride, x), spans_of(weight, dilation)
    sizes = [n * s for n, s in zip(x.shape[2:], strides)]
    if padding == "same":
        output_padding = [max(s - k, 0) for s, k in zip(strides, spans)]
    whole = getattr(F, f"conv_transpose{x.ndim - 2}d")(x, weight, bias, stride, 0, output_padding, groups, dilation)
    return F.pad(whole, [-edge for edge in edges(padding, sizes, spans, strides)])


def pooling(pool, fill):
    def run(x, kernel, stride=None, padding=0, **options):
        margins = edges(padding, x.shape[2:], per_axis(kernel, x), per_axis(stride or kernel, x))
        if margins[::2] == margins[1::2]:
            return pool(x, kernel, stride, margins[::-2], **options)
        return pool(F.pad(x, margins, value=fill), kernel, stride)

    return run


def interpolate(x, size=None, scale=None, **options):
    return F.interpolate(x, size, scale and [float(s) for s in per_axis(scale, x)], **options)


def attention(query, key, value, mask=None, **options):
    # PyTorch broadcasts only some shapes.
    leading = torch.broadcast_shapes(*(x.shape[:-2] for x in (query, key, value)))
    inputs = [x.expand(*leading, *x.shape[-2:]) for x in (query, key, value)]
    mask = mask if mask is None else mask.expand(*leading, query.shape[-2], key.shape[-2])
    return F.scaled_dot_product_attention(*inputs, mask, **options)


def batch_norm(x, running_mean=None, running_var=None, residual=0, activation=None, **options):
    return activate(F.batch_norm(x, running_mean, running_var, **options) + residual, activation)


def conv_batch_norm(x, weight, conv_options, **norm_options):
    return batch_norm(conv(x, weight, **conv_options), **norm_options)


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


def pairwise(measure):
    return lambda a, b: measure(a, b) if a.ndim == 2 else torch.stack([measure(*image) for image in zip(a, b)])


def mean_by_default(loss):
    return lambda x, target, reduction="mean", **options: loss(x, target, reduction=reduction, **options)


def sigmoid_focal_loss(x, target, **options):
    target = one_hot(target, x.shape[-1]).double() if target.ndim < x.ndim else target
    return mean_by_default(torchvision.ops.sigmoid_focal_loss)(x, target, **options)


def one_hot(index, classes):
    return F.one_hot(index + 1, classes + 1)[..., 1:]


def subscript(indices):
    return tuple(slice(None) if entry is None else entry for entry in indices)


def index_put(x, indices, values, accumulate=False):
    # Through flat positions, since index_put takes no whole dims.
    positions = torch.arange(x.numel()).reshape(x.shape)[subscript(indices)]
    return x.flatten().index_put([positions], wide(values), accumulate).reshape(x.shape)


def bincount(x, min_length=0, weights=None):
    counts = torch.bincount(x, minlength=min_length)
    # torch.bincount has no gradient for its weights.
    return counts if weights is None else torch.zeros_like(counts).double().index_add(0, x, weights)


def prod(x, dim, keepdim):
    for each in sorted((d % x.ndim for d in (dim if isinstance(dim, list) else [dim])), reverse=True):
        x = x.prod(each, keepdim)
    return x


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


def topk(x, k, dim=-1, largest=True):
    # torch.topk leaves the order of ties open.
    ordered = torch.sort(x, dim=dim, descending=largest, stable=True)
    return [part.narrow(dim, 0, min(k, x.shape[dim])) for part in ordered]


def cross_entropy(x, target, **options):
    # PyTorch's mean over nothing is NaN, and halfcore's is 0.
    return F.cross_entropy(x, target if target.is_floating_point() else target.long(), **options).nan_to_num()


def on_tensors(function):
    return lambda *operands: function(*map(wide, operands))


OPS = {
    **{name: on_tensors(getattr(torch, name)) for name in "minimum maximum eq ne lt le gt ge where atan2".split()},
    "floor_div": on_tensors(torch.floor_divide),
    "remainder": on_tensors(torch.remainder),
    "is_na_n": torch.isnan,
    "is_finite": torch.isfinite,
    "leaky_relu": lambda x, slope=0.01: F.leaky_relu(x, slope),
    **{name: reducing(getattr(torch, name)) for name in "sum mean any all std".split()},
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
    "pad": lambda x, pairs, **options: F.pad(x, [edge for both in reversed(pairs) for edge in both], **options),
    "index_select": with_fill(torch.index_select),
    "gather": with_fill(torch.gather),
    "max_pool2d": pooling(F.max_pool2d, -math.inf),
    "max_pool3d": pooling(F.max_pool3d, -math.inf),
    "avg_pool2d": pooling(F.avg_pool2d, 0),
    "avg_pool3d": pooling(F.avg_pool3d, 0),
    **dict.fromkeys(["conv1d", "conv2d", "conv3d"], conv),
    **dict.fromkeys(["conv_transpose2d", "conv_transpose3d"], conv_transpose),
    "scaled_dot_product_attention": attention,
    "layer_norm": lambda x, shape, **options: F.layer_norm(x, shape if isinstance(shape, list) else [shape], **options),
    "roi_align": lambda x, rois, size, **options: torchvision.ops.roi_align(x, rois, size, **options),
    "box_convert": torchvision.ops.box_convert,
    **{name: pairwise(getattr(torchvision.ops, name)) for name in ["box_iou", "generalized_box_iou"]},
    **{
        name: mean_by_default(getattr(torchvision.ops, name))
        for name in ["generalized_box_iou_loss", "distance_box_iou_loss", "complete_box_iou_loss"]
    },
    "prod": reducing(prod),
    "norm": lambda x, p=2, **options: torch.linalg.vector_norm(x, p, **options),
    "flatten": lambda x, start=0, end=-1: x.flatten(start, end),
    "index": lambda x, indices: x[subscript(indices)],
    **{op.__name__: op for op in (interpolate, cross_entropy, sigmoid_focal_loss, one_hot, index_put, bincount)},
    **{op.__name__: op for op in (batch_norm, conv_batch_norm, nms, nms_padded)},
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
    result = (OPS.get(name) or getattr(F, name, None) or getattr(torch, name))(*args, **options)
    outputs = [result] if torch.is_tensor(result) else list(result)
    if any(x.requires_grad for x in inputs):
        sum((y * upstream).sum() for y, upstream in zip(outputs, upstreams)).backward()
    return {"outputs": outputs, "gradients": [x.grad for x in inputs]}


def run_trials(trials):
    return [run_trial(**trial) for trial in trials]
