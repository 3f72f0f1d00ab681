// The CUDA half of sampling.ts, which describes the tensors. Each sum has one thread, so no atomics are needed.

constexpr int kTaps = 9;

// One tap of one pixel, moved by its offset: the four pixels around it, and how far it is from the first.
struct Point {
  __device__ Point(const float* offsets, int tap, int pixel, int height, int width) : height(height), width(width) {
    const float y = pixel / width + tap / 3 - 1 + offsets[2 * tap * height * width + pixel];
    const float x = pixel % width + tap % 3 - 1 + offsets[(2 * tap + 1) * height * width + pixel];
    top = static_cast<int>(fminf(fmaxf(floorf(y), -2.0f), height));
    left = static_cast<int>(fminf(fmaxf(floorf(x), -2.0f), width));
    down = y - floorf(y);
    across = x - floorf(x);
  }

  // -1 off the image.
  __device__ int indexOf(int corner) const {
    const int row = top + corner / 2;
    const int column = left + corner % 2;
    return row >= 0 && row < height && column >= 0 && column < width ? row * width + column : -1;
  }
  __device__ float rowWeight(int corner) const { return corner / 2 ? down : 1 - down; }
  __device__ float columnWeight(int corner) const { return corner % 2 ? across : 1 - across; }

  int height, width, top, left;
  float down, across;
};

__device__ int threadNumber() { return blockIdx.x * blockDim.x + threadIdx.x; }

// A thread for each sample.
extern "C" __global__ void sampleTaps(const float* image, const float* offsets, float* samples, int batch, int channels,
                                      int height, int width) {
  const int pixels = height * width;
  const int at = threadNumber();
  if (at >= batch * channels * kTaps * pixels) return;
  const int plane = at / (kTaps * pixels);
  const Point point(offsets + plane / channels * 2 * kTaps * pixels, at / pixels % kTaps, at % pixels, height, width);
  for (int corner = 0; corner < 4; ++corner) {
    const int index = point.indexOf(corner);
    if (index >= 0) samples[at] += point.rowWeight(corner) * point.columnWeight(corner) * image[plane * pixels + index];
  }
}

// A thread for each channel of each image.
extern "C" __global__ void imageGradient(const float* upstream, const float* offsets, float* gradient, int batch,
                                         int channels, int height, int width) {
  const int pixels = height * width;
  const int plane = threadNumber();
  if (plane >= batch * channels) return;
  for (int at = 0; at < kTaps * pixels; ++at) {
    const Point point(offsets + plane / channels * 2 * kTaps * pixels, at / pixels, at % pixels, height, width);
    for (int corner = 0; corner < 4; ++corner) {
      const int index = point.indexOf(corner);
      const float weight = point.rowWeight(corner) * point.columnWeight(corner);
      if (index >= 0) gradient[plane * pixels + index] += weight * upstream[plane * kTaps * pixels + at];
    }
  }
}

// A thread for each tap of each pixel.
extern "C" __global__ void offsetGradient(const float* upstream, const float* image, const float* offsets,
                                          float* gradient, int batch, int channels, int height, int width) {
  const int pixels = height * width;
  const int at = threadNumber();
  if (at >= batch * kTaps * pixels) return;
  const int item = at / (kTaps * pixels);
  const int tap = at / pixels % kTaps;
  const int pixel = at % pixels;
  const Point point(offsets + item * 2 * kTaps * pixels, tap, pixel, height, width);
  float* alongY = gradient + (item * kTaps + tap) * 2 * pixels + pixel;
  for (int plane = item * channels; plane < (item + 1) * channels; ++plane) {
    for (int corner = 0; corner < 4; ++corner) {
      const int index = point.indexOf(corner);
      if (index < 0) continue;
      const float product = upstream[(plane * kTaps + tap) * pixels + pixel] * image[plane * pixels + index];
      alongY[0] += (corner / 2 ? product : -product) * point.columnWeight(corner);
      alongY[pixels] += (corner % 2 ? product : -product) * point.rowWeight(corner);
    }
  }
}
