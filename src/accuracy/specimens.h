// Tiny graphs that between them need every family of kernels.
#pragma once

#include "ir/graph.h"

namespace planish::accuracy {

// The first input of each is called "x".
struct Specimen {
  Graph graph;
  std::optional<Tensor> x;  // Its values, where random ones would make no sense.
};

std::vector<Specimen> specimens();

}  // namespace planish::accuracy
