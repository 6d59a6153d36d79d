// A model that is open for editing. A change that fails leaves it as it was.
#pragma once

#include "edit/node_text.h"
#include "vision/options.h"

namespace planish::edit {

// They are made in this order.
struct Edits {
  Names removed;                                      // Nodes.
  std::vector<std::pair<std::string, Node>> new_ops;  // By node.
  std::vector<NodeText> new_nodes;
  std::vector<std::pair<std::string, ValueInfo>> types;
  Names cut_inputs;
  Names cut_outputs;
  std::map<std::string, Shape> shapes;  // Of inputs. Here and below, an empty name is the only one.
  bool dynamic_batch = false;
  std::optional<vision::DetectOptions> nms;
  bool efficient_nms = false;
  Names exposed;
  struct Conversion {
    std::optional<DType> dtype;
    std::vector<double> mean;
    std::vector<double> scale;
  };
  std::map<std::string, Conversion> conversions;
  std::map<std::string, DType> output_types;  // An empty name is every output.
  Renames renames;
};

struct Checking {
  bool enabled = true;  // Whether to run the model.
  int threads = 0;
};

class Document {
 public:
  // An ONNX model, or anything else that Planish reads, as it would be in ONNX.
  static Document open(const std::string& path, const std::string& weights);
  static Document read(const Bytes& bytes, const std::string& path);  // External data lies beside `path`, if any.

  const Model& model() const { return model_; }

  void apply(const Edits& edits, const Checking& checking);
  void set_weight(const std::string& name, const Constant& value);
  // Drops what no output needs. If that includes a tensor just added, whose name may be misspelt, returns a message.
  std::string clean_up();
  // Returns the input types at which a run showed the result to be the same; none, with a notice, if it cannot run.
  std::vector<std::vector<TensorType>> simplify(const std::map<std::string, Shape>& shapes, const Checking& checking);

  // Fails if the edits so far broke the model, and declares its outputs. Do it before writing.
  void finish(const Checking& checking);
  // Fails if the path cannot be written, or if saving there would change a file that the model was read from.
  void require_writable(const std::string& path, bool external_data) const;
  // Whole or not at all. Weights go to PATH.data on request, or if one file cannot hold them. Returns the files.
  Names save(const std::string& path, bool external_data) const;

 private:
  Document(Model model, Names files) : model_(std::move(model)), sound_(model_), files_(std::move(files)) {}

  void note_if_new(const Names& tensors);

  Model model_;
  Model sound_;  // As it was read, or last finished.
  bool edited_ = false;
  Names files_;
  std::vector<Names> novelties_;  // The results of each added node or weight that replaced nothing.
};

}  // namespace planish::edit
