#include "cuda/kernels/fused/kernel_ptx.h"

#include <cstddef>

#include "cuda/kernels/fused/pack_writer.h"
#include "cuda/kernels/fused/sum_writer.h"

namespace halfcore::cuda {
namespace {

void writeMap(PtxWriter& ptx, const FusedStructure& structure) {
  const Register block = ptx.compute("mov.u32", {"%ctaid.x"});
  const Register thread = ptx.compute("mad.lo.u32", {block, kBlockThreads, ptx.compute("mov.u32", {"%tid.x"})});
  const Register count = ptx.argument(PtxWriter::Type::Bits32, offsetof(FusedArguments, count));
  writePackOrTail(ptx, structure, thread, count, [](PackWriter&) {});
}

}  // namespace

std::string ptxOf(const FusedStructure& structure, const Snippets& snippets) {
  PtxWriter ptx(snippets);
  std::string directives = ".maxntid " + std::to_string(kBlockThreads) + ", 1, 1\n";
  if (structure.sum) {
    directives += ".minnctapersm 1\n";  // Or ptxas saves registers by putting off the second step's loads.
    writeSum(ptx, structure, *structure.sum);
  } else {
    writeMap(ptx, structure);
  }
  return ptx.module(structure.kernelName(), sizeof(FusedArguments), directives);
}

}  // namespace halfcore::cuda
