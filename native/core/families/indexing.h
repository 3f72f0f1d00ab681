#pragma once

#include "core/view.h"

namespace halfcore {

// Pairs each position of `extents` with the element of `table` at that position, but for its coordinate along `dim`,
// which `index` gives. The index has any integer dtype, and stride 0 along dims where whole slices move together.
struct Indexing {
  Extents extents;
  int dim;
  int64_t tableSize;  // Along `dim`. May be 0, with null table data.
  bool allowPadding;  // Index -1 pairs with nothing.
  Strided table, index;
  Strided values;  // Has the table's dtype.
};

// values = table[index], or `fill` for padding.
struct GatherParams {
  Indexing indexing;
  uint64_t fillBits;  // In the table's dtype, in the low bytes.
};

// table[index] = values, where the last of repeated indices wins; or table[index] += values, for Float32 and Int32, in
// an order that depends only on the inputs. Other elements of the table stay.
struct ScatterParams {
  Indexing indexing;
  bool add;
};

}  // namespace halfcore
