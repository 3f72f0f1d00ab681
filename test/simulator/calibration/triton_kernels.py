"""Compiles Triton kernels with no GPU: triton_kernels.py <folder> writes <name>.ptx and <name>.launch there."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(a, b, d, m, n, k):
    """Row-major operands, in tiles of 128 x 64 x 64."""
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    columns = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((128, 64), tl.float32)
    for start in range(0, k, 64):
        depth = start + tl.arange(0, 64)
        left = tl.load(a + rows * k + depth[None, :], (rows < m) & (depth[None, :] < k), 0.0)
        right = tl.load(b + depth[:, None] * n + columns, (depth[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(d + rows * n + columns, total.to(tl.float16), (rows < m) & (columns < n))


@triton.jit
def convolution(images, filters, results):
    """3 x 3 with a padding of 1 and 64 channels. Its boxes start at negative coordinates and run past every edge."""
    x, y, image = tl.program_id(0) * 8, tl.program_id(1) * 8, tl.program_id(2)
    total = tl.zeros((64, 64), tl.float32)
    for tap in range(9):
        patch = images.load([image, y + tap // 3 - 1, x + tap % 3 - 1, 0]).reshape(64, 64)
        total = tl.dot(patch, filters.load([0, tap, 0, 0]).reshape(64, 64), total)
    results.store([image, y, x, 0], total.to(tl.float16).reshape(1, 8, 8, 64))


def write(name, function, capability, types):
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if "tensordesc" not in kind}
    source = ASTSource(function, dict(zip(function.arg_names, types)), attrs=aligned)
    kernel = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": 4, "num_stages": 3})
    folder = Path(sys.argv[1])
    (folder / f"{name}.ptx").write_text(kernel.asm["ptx"])
    (folder / f"{name}.launch").write_text(f"{kernel.metadata.num_warps * 32} {kernel.metadata.shared}\n")


for capability in (80, 90):
    write(f"matmul-sm_{capability}", matmul, capability, ["*fp16"] * 3 + ["i32"] * 3)
PIXELS = "tensordesc<fp16[1,8,8,64]>"
write("convolution-sm_90", convolution, 90, [PIXELS, "tensordesc<fp16[1,1,64,64]>", PIXELS])
