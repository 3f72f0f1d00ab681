// Each formula is compiled for the device and for the host, and the host's answer is the reference.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>

#include "harness.cuh"

#define BOTH __host__ __device__

namespace {

constexpr int kInputs = 4096;
constexpr int kMaxResults = 48;

struct Results {
  uint64_t values[kMaxResults];
  int count = 0;

  template <class T>
  BOTH void add(T value) {
    values[count] = 0;
    if (value == value) memcpy(&values[count], &value, sizeof value);  // any NaN will do
    ++count;
  }
  template <class... T>
  BOTH void addAll(T... each) {
    (add(each), ...);
  }
};

template <class T>
BOTH T fromBits(uint64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Random bits, mixed with small numbers, extremes, and floats of ordinary size.
std::vector<uint64_t> inputs() {
  const uint64_t edges[] = {0,      1,          ~0ULL,      0x80000000, 0x7fffffff,
                            0x8000, 1ULL << 63, 0x7f800000, 0x477ff000, 0x33000000};
  std::vector<uint64_t> values(2 * kInputs);
  for (uint64_t& value : values) {
    const uint64_t bits = randomBits();
    const uint64_t kinds[] = {bits, bits >> (randomBits() % 64), edges[bits % 10],
                              (bits & 0x83ffffff83ffffff) | 0x4000000040000000};
    value = kinds[randomBits() % 4];
  }
  return values;
}

template <class Formulas>
__global__ void evaluate(const uint64_t* in, Results* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  Results results;
  Formulas::run(in[2 * i], in[2 * i + 1], results);
  out[i] = results;
}

template <class Formulas>
void compareWithHost() {
  const std::vector<uint64_t> in = inputs();
  Results* out = allocate<Results>(kInputs);
  evaluate<Formulas><<<kInputs / 128, 128>>>(upload(in), out);
  const std::vector<Results> actual = download(out, kInputs);
  for (int i = 0; i < kInputs; ++i) {
    Results expected;
    Formulas::run(in[2 * i], in[2 * i + 1], expected);
    EXPECT(actual[i].count == expected.count);
    for (int j = 0; j < expected.count; ++j) {
      if (actual[i].values[j] == expected.values[j]) continue;
      std::printf("formula %d of %lx, %lx gave %lx, not %lx\n", j, in[2 * i], in[2 * i + 1], actual[i].values[j],
                  expected.values[j]);
      std::exit(3);
    }
  }
}

template <class T>
struct Integers {
  BOTH static void run(uint64_t x, uint64_t y, Results& out) {
    using Unsigned = std::make_unsigned_t<T>;
    const T a = x, b = y;
    const Unsigned u = x, v = y;
    const int shift = y % (8 * sizeof(T));
    const T divisor = b == 0 || b == T(-1) ? 3 : b;
    out.addAll(Unsigned(u + v), Unsigned(u - v), Unsigned(1ULL * u * v), T(a / divisor), T(a % divisor), T(a / 7),
               T(a % 10));
    out.addAll(T(a >> shift), Unsigned(1ULL * u << shift), T(a & b), T(a | ~b), T(a ^ b), T((a >> 3) & 0x1f));
    out.addAll(a < b ? a : b, a > b ? a : b, a <= b, a == b, int8_t(a), int64_t(a) * int16_t(b) / 2 * (sizeof(T) < 8));
    out.addAll(float(a), double(a), uint64_t((unsigned __int128)(u)*v >> 64),
               uint64_t(((unsigned __int128)(x) + y) >> 64));
  }
};

struct BitTricks {
  BOTH static void run(uint64_t x, uint64_t y, Results& out) {
    const uint32_t a = x, b = y;
    const uint64_t joined = uint64_t{b} << 32 | a;
#ifdef __CUDA_ARCH__
    out.addAll(__popc(a), __popcll(x), __clz(a), __clzll(x), __ffs(a), __brev(a), __funnelshift_r(a, b, b),
               __funnelshift_l(a, b, b), __byte_perm(a, b, b & 0x7777), __mulhi(a, b), __sad(a, b, 1),
               __dp4a(a, b, 5U));
#else
    uint32_t reversed = 0, permuted = 0, dot = 5;
    for (int bit = 0; bit < 32; ++bit) reversed |= (a >> bit & 1) << (31 - bit);
    for (int i = 0; i < 4; ++i) permuted |= (joined >> 8 * (b >> 4 * i & 7) & 0xff) << 8 * i;
    for (int i = 0; i < 32; i += 8) dot += (a >> i & 0xff) * (b >> i & 0xff);
    out.addAll(__builtin_popcount(a), __builtin_popcountll(x), a ? __builtin_clz(a) : 32, x ? __builtin_clzll(x) : 64,
               __builtin_ffs(a), reversed, uint32_t(joined >> b % 32), uint32_t(joined << b % 32 >> 32), permuted,
               int(int64_t{int(a)} * int(b) >> 32), uint32_t(std::abs(int64_t{int(a)} - int(b)) + 1), dot);
#endif
    out.add(joined);
  }
};

template <class T>
struct Floats {
  BOTH static void run(uint64_t x, uint64_t y, Results& out) {
    const T a = fromBits<T>(x), b = fromBits<T>(y);
    out.addAll(a + b, a - b, a * b, a / b, 1 / a, std::sqrt(a), std::fma(a, b, a), -a, std::fabs(a),
               std::copysign(a, b));
    out.addAll(std::floor(a), std::ceil(a), std::trunc(a), std::rint(a), std::fmod(a, b), float(a), double(a));
    out.addAll(a < b, a >= b, !(a > b), a != b, a == b, bool(std::isinf(a)), bool(std::isnan(a)));
    if (a == a && b == b && a != b) out.addAll(std::fmin(a, b), std::fmax(a, b));
    if (std::fabs(a) < T(2e9)) out.addAll(int(a), int64_t(a), unsigned(std::fabs(a)));
  }
};

// The toolkit's headers do these in software on the host.
struct Halves {
  BOTH static void run(uint64_t x, uint64_t y, Results& out) {
    const float a = fromBits<float>(x);
    const __half g = __ushort_as_half(x), h = __ushort_as_half(y);
    const __nv_bfloat16 p = __ushort_as_bfloat16(x), q = __ushort_as_bfloat16(y);
    for (const __half each :
         {__float2half_rn(a), __float2half_rz(a), __float2half_rd(a), __float2half_ru(a),
          __double2half(fromBits<double>(x)), __int2half_rn(int(x)), __hadd(g, h), __hmul(g, h), g,
          __high2half(__floats2half2_rn(1, a)), __high2half(__hsub2(__half2(g, h), __half2(h, g)))}) {
      out.add(__half2float(each));
    }
    for (const __nv_bfloat16 each : {__float2bfloat16_rn(a), __float2bfloat16_rz(a), __hadd(p, q), __hmul(p, q), p,
                                     __low2bfloat16(__floats2bfloat162_rn(a, 1))}) {
      out.add(__bfloat162float(each));
    }
    out.addAll(__hlt(g, h), __hgeu(g, h), __hlt(p, q), __half2int_rz(g), __half2short_rz(g));
  }
};

constexpr int kFunctions = 12;

template <class T>
BOTH T libraryFunction(int which, T x) {
  const T results[kFunctions] = {exp(x),         log(fabs(x)), sin(x),   cos(x * 65536),
                                 tanh(x),        erf(x),       expm1(x), atan(x),
                                 log1p(fabs(x)), exp2(x),      cbrt(x),  pow(fabs(x), T(1.75))};
  return results[which];
}

template <class T>
__global__ void evaluateLibrary(const T* in, T* out) {
  out[blockIdx.x * kFunctions + threadIdx.x] = libraryFunction(threadIdx.x, in[blockIdx.x]);
}

// libdevice builds these from the approximate instructions, and promises a few units in the last place.
template <class T>
void compareLibrary() {
  std::vector<T> in(500);
  for (T& value : in) value = static_cast<int>(randomBits() % 200001 - 100000) / T(8191);
  T* out = allocate<T>(in.size() * kFunctions);
  evaluateLibrary<<<in.size(), kFunctions>>>(upload(in), out);
  const std::vector<T> actual = download(out, in.size() * kFunctions);
  for (size_t i = 0; i < actual.size(); ++i) {
    const double expected = libraryFunction<double>(i % kFunctions, in[i / kFunctions]);
    EXPECT(std::fabs(actual[i] - expected) <= std::fabs(expected) * (sizeof(T) == 4 ? 0x1p-21 : 0x1p-50));
  }
}

__global__ void approximate(float* values) {
  float& value = values[threadIdx.x];
  asm("tanh.approx.f32 %0, %0;" : "+f"(value));
}

void approximationsAreOff() {
  std::vector<float> in(256);
  for (size_t i = 0; i < in.size(); ++i) in[i] = i / 128.0F;
  float* values = upload(in);
  approximate<<<1, 256>>>(values);
  const std::vector<float> actual = download(values, in.size());
  double worst = 0;
  for (size_t i = 1; i < in.size(); ++i) worst = std::fmax(worst, std::fabs(actual[i] / std::tanh(double{in[i]}) - 1));
  EXPECT(actual[0] == 0 && worst > 0x1p-12 && worst <= 0x1p-11);
}

__global__ void roundEachWay(float* out, float one, float tiny) {
  const float results[] = {__fadd_ru(one, tiny),        __fadd_rd(-one, -tiny), __fadd_rz(one, -tiny),
                           __fmaf_rd(tiny, tiny, one),  __saturatef(-one),      float(__float2int_rz(one / tiny)),
                           float(__float2uint_rn(-one))};
  for (int i = 0; i < 7; ++i) out[i] = results[i];
}

void roundingModes() {
  float* out = allocate<float>(7);
  roundEachWay<<<1, 1>>>(out, 1, 1e-10F);
  EXPECT(download(out, 7) == std::vector<float>{1 + 0x1p-23F, -1 - 0x1p-23F, 1 - 0x1p-24F, 1, 0, 0x1p31F, 0});
}

}  // namespace

int main(int count, char** arguments) {
  return runCase(count, arguments,
                 {{"int16", compareWithHost<Integers<int16_t>>},
                  {"uint16", compareWithHost<Integers<uint16_t>>},
                  {"int32", compareWithHost<Integers<int32_t>>},
                  {"uint32", compareWithHost<Integers<uint32_t>>},
                  {"int64", compareWithHost<Integers<int64_t>>},
                  {"uint64", compareWithHost<Integers<uint64_t>>},
                  {"bit-tricks", compareWithHost<BitTricks>},
                  {"float32", compareWithHost<Floats<float>>},
                  {"float64", compareWithHost<Floats<double>>},
                  {"halves", compareWithHost<Halves>},
                  {"library-float32", compareLibrary<float>},
                  {"library-float64", compareLibrary<double>},
                  {"approximations", approximationsAreOff},
                  {"rounding-modes", roundingModes}});
}
