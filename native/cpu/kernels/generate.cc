#include "cpu/kernels/kernels.h"
#include "math/random.h"

// The loops here are plain ones over math/random.h, which the compiler vectorises, so the bits are those of any device.
namespace halfcore::HC_ISA {
namespace {

constexpr int64_t kBlock = 1024;

void drawWords(uint64_t seed, uint64_t counter, int groups, uint32_t* words) {
  for (int group = 0; group < groups; ++group) {
    const math::RandomWords random = math::philox(seed, counter + group);
    for (int word = 0; word < 4; ++word) words[4 * group + word] = random.words[word];
  }
}

void generateBlock(const GenerateParams params, int64_t first, int count) {
  using Kind = GenerateParams::Kind;
  const Array out = advance(params.out, first);
  const int groups = (count + 3) / 4;
  if (params.kind == Kind::Sequence) {
    for (int group = 0; group < groups; ++group) math::generateGroup(params, first / 4 + group);
    return;
  }
  uint32_t words[kBlock];
  float values[kBlock];
  drawWords(params.seed, params.counter + first / 4, groups, words);
  if (params.kind == Kind::Bits) {
    __builtin_memcpy(out.data, words, count * sizeof(uint32_t));
  } else if (params.kind == Kind::Bernoulli) {
    auto* truths = static_cast<uint8_t*>(out.data);
    for (int i = 0; i < count; ++i) truths[i] = math::bernoulliFrom(words[i], params.probability);
  } else if (params.kind == Kind::Uniform) {
    for (int i = 0; i < count; ++i) values[i] = math::uniformFrom(words[i], out.dtype);
    convert({values, DType::Float32}, out, count);
  } else {
    for (int pair = 0; pair < 2 * groups; ++pair) {
      const math::NormalPair normals = math::normalsFrom(words[2 * pair], words[2 * pair + 1]);
      values[2 * pair] = normals.first;
      values[2 * pair + 1] = normals.second;
    }
    convert({values, DType::Float32}, out, count);
  }
}

}  // namespace

void generate(const CpuContext& context, const GenerateParams& params) {
  context.host.noteKernel("generate.blocks");
  parallelRanges(context, divideUp(params.count, kBlock), 4 * kBlock, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock) {
      generateBlock(math::withStream(params), first, static_cast<int>(least(kBlock, params.count - first)));
    }
  });
}

}  // namespace halfcore::HC_ISA
