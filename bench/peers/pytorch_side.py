"""PyTorch's side of the benchmark. Answers one JSON request a line: see bench/peers/pytorch.ts."""

import functools
import json
import sys
import time

import torch
from pytorch_networks import NETWORKS, resnet
from pytorch_ops import OPS

DEVICE, THREADS = torch.device(sys.argv[1]), int(sys.argv[2])
SHORTEST_SAMPLE_MS = 0.5
CACHE_FLUSH_BYTES = 2**28
CACHE_FLUSHES = 4


def images(*shape, dtype):
    return torch.randn(shape, dtype=dtype, device=DEVICE).contiguous(memory_format=torch.channels_last)


def matmul(dtype, m, n, k, transposed):
    def matrix(rows, columns, name):
        if transposed == name:
            return torch.randn(columns, rows, dtype=dtype, device=DEVICE).t()
        return torch.randn(rows, columns, dtype=dtype, device=DEVICE)

    a, b = matrix(m, k, "a"), matrix(k, n, "b")
    return lambda: a @ b


def conv(dtype, batch, side, inputs, outputs, kernel, stride, groups, padding, outputSide, part):
    x = images(batch, inputs, side, side, dtype=dtype)
    w = images(outputs, inputs // groups, kernel, kernel, dtype=dtype)
    if part == "forward":
        return lambda: torch.nn.functional.conv2d(x, w, None, stride, padding, 1, groups)
    dy = images(batch, outputs, outputSide, outputSide, dtype=dtype)
    wanted = [part != "weight", part != "data", False]
    return lambda: torch.ops.aten.convolution_backward(
        dy, x, w, None, [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], groups, wanted
    )


def norm(dtype, batch, channels, side, part):
    x, residual, dy = (images(batch, channels, side, side, dtype=dtype) for _ in range(3))
    layer = torch.nn.BatchNorm2d(channels, device=DEVICE)
    leaves = [x.requires_grad_(), residual.requires_grad_(), *layer.parameters()]

    def forward():
        return layer(x).add_(residual).relu_()

    if part == "forward":
        return forward
    y = forward()
    return lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)


def nms(dtype, threshold, boxes, scores, labels):
    import torchvision

    boxes, scores = (torch.tensor(values, dtype=dtype, device=DEVICE) for values in (boxes, scores))
    if labels is None:
        return lambda: torchvision.ops.nms(boxes, scores, threshold)
    labels = torch.tensor(labels, device=DEVICE)
    return lambda: torchvision.ops.batched_nms(boxes, scores, labels, threshold)


def add(dtype, count):
    a, b = (torch.randn(count, dtype=dtype, device=DEVICE) for _ in range(2))
    return lambda: a + b


def time_on_cpu(run, repetitions):
    start = time.perf_counter()
    for _ in range(repetitions):
        run()
    return (time.perf_counter() - start) * 1000


def time_on_gpu(run, _):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(CACHE_FLUSHES):
        torch.zeros(CACHE_FLUSH_BYTES // 4, device=DEVICE)
    start.record()
    run()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


def time_by_wall_clock(run, _):
    torch.cuda.synchronize()
    start = time.perf_counter()
    run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000


def sample(run, milliseconds, byWallClock):
    """The twin of `sample` in src/cli/timing.ts, and of `sampleByWallClock` in bench/harness.ts."""
    timed = time_on_cpu if DEVICE.type == "cpu" else time_by_wall_clock if byWallClock else time_on_gpu
    repetitions = 1
    while timed(run, repetitions) < SHORTEST_SAMPLE_MS and DEVICE.type == "cpu":
        repetitions *= 2
    deadline = time.perf_counter() + milliseconds / 1000
    samples = [timed(run, repetitions) / repetitions]
    while time.perf_counter() < deadline:
        samples.append(timed(run, repetitions) / repetitions)
    return samples


def serve():
    if DEVICE.type == "cuda":
        torch.cuda.set_device(DEVICE.index or 0)
    torch.set_num_threads(THREADS)
    torch.backends.cudnn.benchmark = True
    kinds = {function.__name__: function for function in (matmul, conv, norm, nms, add)}
    kinds |= {function.__name__: functools.partial(function, DEVICE) for function in [*NETWORKS, *OPS]}
    print(json.dumps(torch.__version__), flush=True)
    run = None
    for line in sys.stdin:
        request, answer = json.loads(line), None
        if "milliseconds" in request:
            answer = sample(run, **request)
        elif "onnxPath" in request:
            example = (torch.randn(1, 3, 224, 224),)
            torch.onnx.export(resnet(DEVICE, request["depth"]).eval(), example, request["onnxPath"], dynamo=False)
        elif request["kind"] not in kinds:
            answer = f"it has no {request['kind']}"
        else:
            run = None  # The last row's memory goes back to the card, which halfcore shares.
            torch.cuda.empty_cache()
            try:
                run = kinds[request.pop("kind")](getattr(torch, request.pop("dtype")), **request)
                run()
            except (ModuleNotFoundError, NotImplementedError) as error:  # Only some rows need torchvision.
                answer = str(error)
        print(json.dumps(answer), flush=True)


serve()
