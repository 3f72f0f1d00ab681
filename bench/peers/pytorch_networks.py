"""The benchmark's whole networks in PyTorch. Each runs in a mode: "eager", "graphs" or "compile"."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Step = Callable[[], Tensor]

# They let cuDNN choose its kernels and the optimizer make its state, neither of which a capture allows.
WARM_UP_STEPS = 3


class CapturedStep:
    """A step as one CUDA graph. A graph holds only addresses, so this keeps the step's tensors alive."""

    def __init__(self, step: Step):
        self.step, self.graph = step, torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_STEPS):
                step()
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(self.graph, stream=stream):
            self.result = step()

    def __call__(self) -> Tensor:
        self.graph.replay()
        return self.result


def warmed_up(step: Step, mode: str) -> Step:
    if mode == "graphs":
        return CapturedStep(step)
    for _ in range(WARM_UP_STEPS):
        step()
    return step


def training_step(
    loss_of: Step,
    optimizer: torch.optim.Optimizer,
    dtype: torch.dtype,
    mode: str,
    init_scale: float,
    largest_norm: float | None = None,
) -> Step:
    parameters = optimizer.param_groups[0]["params"]
    device = parameters[0].device.type
    scaler = torch.amp.GradScaler(device, init_scale=init_scale, enabled=dtype == torch.float16)
    forward = torch.compile(loss_of) if mode == "compile" else loss_of

    def step() -> Tensor:
        optimizer.zero_grad()
        with torch.autocast(device, dtype, enabled=dtype != torch.float32):
            loss = forward()
        scaler.scale(loss).backward()
        if largest_norm is not None:
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(parameters, largest_norm)
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    run = warmed_up(step, mode)
    # A step that the scaler skips, or a graph that updates nothing, would be timed too short.
    before, after = run().item(), run().item()
    if not math.isfinite(after) or after == before:
        raise RuntimeError(f"PyTorch's step does not train: its loss went from {before} to {after}")
    return run


def images(device: torch.device, batch: int, side: int, dtype: torch.dtype) -> Tensor:
    return torch.randn(batch, 3, side, side, dtype=dtype, device=device).contiguous(memory_format=torch.channels_last)


def resnet(device: torch.device, depth: int) -> torch.nn.Module:
    import torchvision

    return torchvision.models.get_model(f"resnet{depth}").to(device, memory_format=torch.channels_last)


def train(
    device: torch.device, dtype: torch.dtype, mode: str, depth: int, batch: int, side: int, lr: float, fused: bool
) -> Step:
    model = resnet(device, depth)
    optimizer = torch.optim.SGD(model.parameters(), lr=lr, momentum=0.9, fused=fused)
    x, labels = images(device, batch, side, torch.float32), torch.arange(batch, device=device)
    return training_step(lambda: functional.cross_entropy(model(x), labels), optimizer, dtype, mode, init_scale=128)


def mobile(
    device: torch.device, dtype: torch.dtype, mode: str, blocks: list[list], batch: int, side: int, lr: float
) -> Step:
    from pytorch_mobile import MobileNet

    model = MobileNet(blocks).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=lr, momentum=0.9)
    x, labels = images(device, batch, side, torch.float32), torch.arange(batch, device=device)
    return training_step(lambda: functional.cross_entropy(model(x), labels), optimizer, dtype, mode, init_scale=1)


def infer(device: torch.device, dtype: torch.dtype, mode: str, depth: int) -> Step:
    from torch.fx.experimental.optimization import fuse

    model = fuse(resnet(device, depth).eval()).to(dtype, memory_format=torch.channels_last)
    forward = torch.compile(model) if mode == "compile" else model
    x = images(device, 1, 224, dtype)
    return warmed_up(torch.inference_mode()(lambda: forward(x)), mode)


def detr(device: torch.device, dtype: torch.dtype, mode: str, height: int, width: int) -> Step:
    from transformers import DetrConfig, DetrForObjectDetection

    model = DetrForObjectDetection(DetrConfig(num_labels=91)).eval().to(device, dtype, memory_format=torch.channels_last)
    if mode != "eager":
        raise NotImplementedError("DETR is timed only beside eager PyTorch")
    x = torch.randn(1, height, width, 3, dtype=dtype, device=device).movedim(3, 1)
    return warmed_up(torch.inference_mode()(lambda: model(x).logits), mode)


def retinanet(
    device: torch.device,
    dtype: torch.dtype,
    mode: str,
    side: int,
    classes: int,
    objects: list[list[dict]],
    lr: float,
    largestNorm: float,
    initScale: float,
) -> Step:
    from pytorch_retinanet import checked_loss, frozen_retinanet

    model = frozen_retinanet(classes).to(device, memory_format=torch.channels_last)
    boxes = torch.tensor([[each["box"] for each in image] for image in objects], dtype=torch.float32, device=device)
    labels = torch.tensor([[each["label"] for each in image] for image in objects], device=device)
    loss_of = checked_loss(model, images(device, len(objects), side, dtype), boxes, labels)
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr, fused=True, capturable=mode == "graphs")
    return training_step(loss_of, optimizer, dtype, mode, initScale, largestNorm)


NETWORKS = (train, mobile, infer, detr, retinanet)
