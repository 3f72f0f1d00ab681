"""The twin of bench/mobile.ts."""

import math

from torch import Tensor, nn


def ramp(x: Tensor) -> Tensor:
    return (x + 3).clamp(0, 6)


class Hardswish(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * ramp(x) / 6


def conv_norm(
    inputs: int, outputs: int, activation: str | None = None, kernel: int = 1, stride: int = 1, groups: int = 1
) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        {"relu": nn.ReLU, "hardswish": Hardswish, None: nn.Identity}[activation](),
    )


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int):
        super().__init__()
        squeezed = 8 * math.ceil(channels / 32)
        self.squeeze, self.excite = nn.Conv2d(channels, squeezed, 1), nn.Conv2d(squeezed, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        squeezed = self.squeeze(x.mean((2, 3), keepdim=True)).relu()
        return x * (ramp(self.excite(squeezed)) / 6)


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, kernel: int, wide: int, outputs: int, excites: bool, activation: str, stride: int):
        super().__init__()
        self.branch = nn.Sequential(
            *([] if wide == inputs else [conv_norm(inputs, wide, activation)]),
            conv_norm(wide, wide, activation, kernel, stride, wide),
            *([SqueezeExcite(wide)] if excites else []),
            conv_norm(wide, outputs),
        )
        self.keeps_shape = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        change = self.branch(x)
        return x + change if self.keeps_shape else change


class MobileNet(nn.Module):
    def __init__(self, blocks: list[list]):
        super().__init__()
        inputs = [16, *(design[2] for design in blocks)]
        self.features = nn.Sequential(
            conv_norm(3, 16, "hardswish", 3, 2),
            *(InvertedResidual(channels, *design) for channels, design in zip(inputs, blocks)),
            conv_norm(160, 960, "hardswish"),
        )
        self.classifier = nn.Sequential(nn.Linear(960, 1280), Hardswish(), nn.Linear(1280, 1000))

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.features(images).mean((2, 3)))
