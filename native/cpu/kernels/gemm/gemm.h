#pragma once

#include "cpu/kernel_table.h"
#include "cpu/kernels/gemm/tile.h"

namespace halfcore::HC_ISA {

constexpr int64_t kMostBlockColumns = 512;

// Terms [firstTerm, firstTerm + terms) of the sums of some columns.
struct RightBlock {
  int64_t batch, firstTerm, terms, firstColumn, columns;
};

// Stands in for a right operand that is not a matrix in memory.
struct RightPacker {
  void (*pack)(const void* source, Encoding encoding, const RightBlock& block, Panels target);
  const void* source;
};

// A matmul, and what convolution adds to it.
struct Gemm {
  MatmulParams matmul;
  RightPacker packer;  // Optional; replaces matmul.b.
  Activation activation;
  float* moments;  // Optional: those of the output's columns, for a batch of 1.
};

void gemm(const CpuContext& context, const Gemm& problem);

// Float32 [splits, rows, columns].
struct SplitSums {
  const float* data;
  int64_t splits, rows, columns;
};

// Adds up the splits in order, and then the optional bias of each column. The epilogue is optional too.
void addSplits(const CpuContext& context, const SplitSums& sums, const float* bias, Array out,
               const Epilogue* epilogue = nullptr);

// The second word of a packed copy's key, after the source's address.
constexpr int64_t kMatrixKey = 0, kSweepsKey = 1, kWinogradKey = 2;

// A re-laid copy of an operand, which is kept between calls if there is a cache for it.
class PackedCopy {
 public:
  HC_INLINE PackedCopy(Host& host, WeightCopies* cache, const WeightCopies::Key& key, int64_t words)
      : scratch_(host, cache != nullptr ? 0 : words * sizeof(float)),
        entry_(cache != nullptr ? cache->obtain(key, words * sizeof(float))
                                : WeightCopies::Entry{scratch_.as<void>(), true}) {}
  HC_INLINE ~PackedCopy() = default;

  HC_INLINE float* data() const { return static_cast<float*>(entry_.data); }
  HC_INLINE bool needsFilling() const { return entry_.isNew; }

 private:
  Scratch scratch_;
  WeightCopies::Entry entry_;
};

}  // namespace halfcore::HC_ISA
