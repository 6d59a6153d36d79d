// Convolutions and matrix products as batches of products; see kernels/problem.cuh.
#pragma once

#include "cuda/tactics/convolution.h"

namespace planish::cuda {

struct Tile {
  int rows, columns;

  bool operator==(const Tile&) const = default;
};

struct Product {
  int64_t batch, rows, columns, depth;
  DType sum;

  int64_t ctas(Tile tile) const { return batch * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns); }
  ProductExtents extents(Tile tile) const;
};

inline DType conv_sum_type(const Step& step) {
  return is_byte(step.inputs[0].dtype) ? DType::kInt32 : sum_type(step.inputs[0].dtype);
}
// Without the addresses.
ConvParams conv_params(const Step& step, const Geometry& geometry, const Product& product, Tile tile,
                       const EpilogueForm& epilogue);

// Nothing if the step is no MatMul, or has too many axes or operands.
std::optional<Product> matmul_product(const Step& step);
// Adds the types and the epilogue to `source`.
Candidate matmul_tactic(const Step& step, std::string name, Source source, ProductExtents extents, LaunchShape shape);

}  // namespace planish::cuda
