#include "import/darknet/weights.h"

#include <algorithm>
#include <cstring>

namespace planish::darknet {

Weights::Weights(std::string path) : path_(std::move(path)) {
  const Bytes file = Bytes::map_file(path_);
  if (file.text().starts_with("version https://git-lfs"))
    fail("{} is a Git LFS pointer, not the weights themselves: run `git lfs pull` in its repository", path_);
  struct {
    uint32_t major, minor, revision;
  } version = {};
  if (file.size() >= sizeof version) std::memcpy(&version, file.data(), sizeof version);
  // A count of the pictures seen in training follows.
  const size_t header = sizeof version + (version.major * 10 + version.minor >= 2 ? 8 : 4);
  if (file.size() < header)
    fail("{} has only {} bytes, too few for Darknet weights: copy it again", path_, file.size());
  // The oldest files begin with a learning rate, a momentum and a decay instead, as floats.
  const auto is_rate = [](uint32_t bits) { return bits == 0 || (bits >= 0x30000000 && bits <= 0x3f800000); };
  transposed_ = version.major > 1000 || version.minor > 1000;
  if (transposed_ && !(is_rate(version.major) && is_rate(version.minor) && is_rate(version.revision)))
    fail(
        "{} is not a Darknet weights file. A failed download may have left a web page or an archive there; a PyTorch "
        "checkpoint is exported to ONNX instead, and needs no cfg",
        path_);
  const size_t skipped = transposed_ ? sizeof version + 4 : header;
  floats_ = file.slice(skipped, file.size() - skipped);
}

Constant Weights::take(const Shape& shape) {
  const TensorType type{DType::kFloat32, shape};
  const size_t offset = taken_ * sizeof(float);
  taken_ = element_count({taken_ + type.count()});
  if (offset + type.bytes() <= floats_.size()) return {type, floats_.slice(offset, type.bytes())};
  return Constant::derived(type, "zeros", {}, [type](std::span<const Tensor>) { return Tensor::zeros(type); });
}

void Weights::require_all_taken(std::span<const Layer> layers, int64_t classes, int64_t per_class) const {
  if (path_.empty() || floats_.size() == taken_ * sizeof(float)) return;
  const auto held = static_cast<int64_t>(floats_.size() / sizeof(float));
  const size_t stray_bytes = floats_.size() % sizeof(float);
  const auto short_one = std::ranges::upper_bound(layers, held, {}, &Layer::total_weights);
  std::string place = fmt::format("{} are left after the last layer", held - taken_);
  std::string advice = "Use the cfg that the weights were trained with";
  if (short_one != layers.end()) {
    const int64_t left = held - short_one->total_weights + short_one->weights;
    place = fmt::format("it runs out in layer {} [{}] at line {}, with {} of that layer's {}",
                        short_one - layers.begin(), short_one->type, short_one->line, left, short_one->weights);
    advice += left == 0 && held > 0 ? ". This may be only a backbone, such as yolov4.conv.137, to start training from"
                                    : "; if this is it, the file was cut short, so copy it again";
  }
  if (per_class > 0 && stray_bytes == 0 && (held - taken_) % per_class == 0 &&
      classes + (held - taken_) / per_class > 0)
    advice = fmt::format(
        "The file fits classes={0}, where the cfg has {1}. Set that in each head, and filters=(classes + 5) * anchors "
        "in the convolution before it",
        classes + (held - taken_) / per_class, classes);
  fail("{} holds {} floats{}, but the cfg needs {}: {}.\n  {}", path_, held,
       stray_bytes > 0 ? fmt::format(" and {} of 4 bytes of another", stray_bytes) : "", taken_, place, advice);
}

}  // namespace planish::darknet
