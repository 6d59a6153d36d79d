// Runs a graph on the CPU, with no engine around it.
#pragma once

#include "backend/weight_store.h"
#include "engine/executor.h"
#include "ir/graph.h"

namespace planish {

// In fp32, untuned. The executor and the store are of one CPU target.
std::vector<Tensor> run_once(Executor& executor, WeightStore& weights, Graph graph, Tensors inputs);

}  // namespace planish
