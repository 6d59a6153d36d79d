// What a model shows of its head.
#pragma once

#include <set>

#include "vision/image_input.h"

namespace planish::vision {

inline constexpr int64_t kMostClasses = 1 << 20;

struct HeadEvidence {
  struct Output {
    std::string name;
    DType dtype = DType::kFloat32;
    Shape shape;  // Where shapes depend on data, as declared, with -1 for what is not.
  };
  std::vector<Output> outputs;  // For a batch of frames of this size:
  Sides frame;
  int64_t batch = 1;
  bool has_segments = false;  // Some shapes depend on data.
  bool takes_sizes = false;   // As the original RT-DETR does.

  // From the metadata, or from the user.
  int64_t named_classes = 0;
  std::optional<Task> task;
  std::vector<int> keypoints;

  // From the graph.
  std::set<std::string> last_ops;  // Those between the last layers with weights and the first output.
  size_t parts = 0;                // How many tensors are joined to make that output.
  bool deformable = false;         // It has deformable attention, or says that it is an RT-DETR.

  std::string text() const;  // For errors.
};

HeadEvidence evidence_of(const onnx::Model& network, const ImageInput& input);

int64_t count_nodes(const onnx::Graph& graph, std::string_view op);  // In its subgraphs too.

// Of a network that lists a class for each box: how many it chooses among, as far as its graph shows; else 0.
int64_t classes_chosen_among(const onnx::Model& network, const ImageInput& input);

}  // namespace planish::vision
