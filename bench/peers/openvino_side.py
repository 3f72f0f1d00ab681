"""OpenVINO's side of the benchmark. Each line of input is a dtype to prepare, or how many milliseconds to sample for."""

import json
import sys
import time

import numpy

# Importing its telemetry then fails, and OpenVINO goes on without it.
sys.modules["openvino_telemetry"] = None
import openvino

MODEL, THREADS = sys.argv[1:]
PIXELS = numpy.random.rand(1, 3, 224, 224).astype(numpy.float32)

print(json.dumps(openvino.__version__.split("-")[0]), flush=True)
for line in sys.stdin:
    request, samples = json.loads(line), []
    if isinstance(request, str):
        precision = {"float32": "f32", "bfloat16": "bf16"}[request]
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": precision}
        # Two virtual CPUs may be one core's two threads, of which it would otherwise use one.
        session = openvino.Core().compile_model(MODEL, "CPU", settings | {"ENABLE_HYPER_THREADING": True}).create_infer_request()
        session.set_input_tensor(openvino.Tensor(PIXELS))
    else:
        session.infer()
        deadline = time.perf_counter() + request / 1000
        while not samples or time.perf_counter() < deadline:
            start = time.perf_counter()
            session.infer()
            samples.append((time.perf_counter() - start) * 1000)
    print(json.dumps(samples), flush=True)
