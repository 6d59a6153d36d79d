// Adding a model to a drawing: as nodes, as an engine's layers, or as a Darknet cfg's.
#pragma once

#include "engine/context.h"
#include "import/darknet/network.h"
#include "view/drawing.h"
#include "view/trace.h"

namespace planish::view {

// Adds a sheet for the graph and then one for each subgraph, and returns the box of each node, by its name.
// `blamed` is GraphError::nodes, if the graph came from there.
std::unordered_map<std::string, int> add_nodes(Drawing& drawing, const onnx::Graph& graph, const Trace& trace,
                                               std::span<const int> blamed = {});

// The first sheet must be the nodes of `graph`, whose boxes are `boxes`. Puts one before it in which fused nodes are
// one box. A time may be NaN.
void add_engine_layers(Drawing& drawing, const onnx::Graph& graph, const std::unordered_map<std::string, int>& boxes,
                       std::span<const Context::LayerTime> layers, Precision precision);

// Adds a sheet of the sections of the cfg, up to one that is at fault.
void add_darknet_layers(Drawing& drawing, const darknet::Network& network);

}  // namespace planish::view
