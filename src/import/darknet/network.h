// A Darknet cfg and its weights, translated to the level of ONNX. docs/darknet.md says what the model computes.
#pragma once

#include "import/onnx/model.h"

namespace planish::darknet {

struct Chw {
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;

  int64_t count() const { return element_count({channels, height, width}); }
  bool operator==(const Chw&) const = default;
};

std::string to_string(const Chw& shape);  // "255x13x13"

// A section of the cfg after [net].
struct Layer {
  std::string type;           // "convolutional", also for [conv].
  int line = 0;               // Of the cfg.
  std::string detail;         // "3x3/2 bn leaky"
  std::vector<int> sources;   // The layers that it reads; -1 is the picture.
  Chw shape;                  // Of its output.
  int64_t weights = 0;        // The floats that it takes from the weights file,
  int64_t total_weights = 0;  // and with those of all layers before it.
};

struct Network {
  onnx::Model model;
  std::vector<Layer> layers;
  // What is wrong with the pair, if anything. Then `model` is of no use, and `layers` may end early.
  std::string problem;
  std::optional<Layer> faulty;  // If it lies with one layer, the one after `layers`: what is known of that.
};

// Whether a text file is meant as a cfg, by its name or its [net] section.
bool is_cfg(std::string_view text, const std::string& path);
// For NAME.cfg: NAME.weights and NAME.names, or nothing if there is no such file.
std::string weights_beside(const std::string& cfg);
std::string names_beside(const std::string& cfg);

// With an empty path for `weights` they are all zero, which serves to look at the network.
Network read_network(const std::string& cfg, const std::string& weights);
// Fails with the problem. An empty path for `weights` means the file beside the cfg.
onnx::Model read_model(const std::string& cfg, const std::string& weights);

}  // namespace planish::darknet
