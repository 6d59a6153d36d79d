// The edits of a model's main graph, one a function. Each fails on a name that the model lacks, with the nearest.
#pragma once

#include "edit/node_text.h"
#include "vision/options.h"

namespace planish::edit {

// Outputs that exist are taken from their producers. The node's own inputs are the tensors as they were.
void add_node(Model& model, NodeText text);
// The node keeps its name, inputs and outputs.
void replace_op(Model& model, const std::string& node, const Node& op);
// Its first input takes the place of its first output.
void bypass(Model& model, const std::string& node);
void set_weight(Model& model, const std::string& name, const Constant& value);
void rename(Model& model, const Renames& renames);

// Where a list is empty, that side stays, less the inputs that nothing needs any more.
void cut(Model& model, const Names& inputs, const Names& outputs, int threads);
void expose(Model& model, const std::string& tensor);
// Changes an input's declaration, or states another tensor's. What `type` leaves unset stays.
void declare_type(Model& model, const std::string& tensor, const ValueInfo& type);
// As onnx::convert_input(), and an integer input may become a float.
void convert_input(Model& model, size_t index, const onnx::InputConversion& conversion);

// With `check`, fails unless a larger batch gives what its items give by themselves.
void make_batch_dynamic(Model& model, bool check, int threads);

// A detector's decoding and NMS, in standard ops, or with EfficientNMS_TRT for the second.
void append_nms(Model& model, const vision::DetectOptions& options, bool efficient);

// Drops the declared types and extents that may no longer hold, once these tensors have changed.
void forget_after(Graph& graph, const Names& tensors);
// An empty name is the only input.
size_t input_named(const Model& model, const std::string& name);

}  // namespace planish::edit
