// Steps around the edges of every family's tiles: compiled on any machine, and run where there is a GPU.
#pragma once

#include "support/steps.h"

namespace planish::testing {

inline Operand dense(DType dtype, const Shape& shape) { return stored(dtype, Layout::dense(shape)); }

std::vector<Step> tensor_core_convolutions();
std::vector<Step> row_convolutions();
std::vector<Step> stems();
std::vector<Step> plain_convolutions();
std::vector<Step> depthwise_convolutions();
std::vector<Step> matrix_products();
std::vector<Step> poolings();
std::vector<Step> pointwise_layouts();
std::vector<Step> pointwise_functions();
std::vector<Step> reductions();
std::vector<Step> norms();
std::vector<Step> attentions();
std::vector<Step> tf32_products();
std::vector<Step> integer_layers();
std::vector<Step> lookups();
std::vector<Step> pipelines();
std::vector<Step> selections();

struct Family {
  const char* name;
  std::vector<Step> (*steps)();
};

inline constexpr Family kFamilies[] = {{"TensorCoreConvolutions", tensor_core_convolutions},
                                       {"RowConvolutions", row_convolutions},
                                       {"Stems", stems},
                                       {"PlainConvolutions", plain_convolutions},
                                       {"DepthwiseConvolutions", depthwise_convolutions},
                                       {"MatrixProducts", matrix_products},
                                       {"Poolings", poolings},
                                       {"PointwiseLayouts", pointwise_layouts},
                                       {"PointwiseFunctions", pointwise_functions},
                                       {"Reductions", reductions},
                                       {"Norms", norms},
                                       {"Attentions", attentions},
                                       {"Tf32Products", tf32_products},
                                       {"IntegerLayers", integer_layers},
                                       {"Lookups", lookups},
                                       {"Pipelines", pipelines},
                                       {"Selections", selections}};

}  // namespace planish::testing
