#include "ir/ops/suppress.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace planish {
namespace {

using Corners = std::array<float, 4>;

Corners corners_of(const BoxTable& table, BoxTable::Row row) {
  if (!table.centred) return {row[0], row[1], row[2], row[3]};
  return {row[0] - row[2] / 2, row[1] - row[3] / 2, row[0] + row[2] / 2, row[1] + row[3] / 2};
}

float area(const Corners& box) { return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F); }

// In float32 throughout: an IoU at its threshold must fall as it does in a kernel.
float upright_iou(const Corners& a, const Corners& b) {
  const float shared = area({std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

// The centre and the covariance of the points of a turned box.
struct Gaussian {
  float x, y, xx, yy, xy;

  static Gaussian of(const Corners& box, float angle) {
    const float along = (box[2] - box[0]) * (box[2] - box[0]) / 12;
    const float across = (box[3] - box[1]) * (box[3] - box[1]) / 12;
    const float cos = std::cos(angle);
    const float sin = std::sin(angle);
    return {(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, along * cos * cos + across * sin * sin,
            along * sin * sin + across * cos * cos, (along - across) * cos * sin};
  }
  float determinant() const { return xx * yy - xy * xy; }
};

// One less the Hellinger distance, by way of the Bhattacharyya distance.
float probabilistic_iou(const Gaussian& a, const Gaussian& b) {
  constexpr float kTiny = 1e-7F;
  const Gaussian sum{a.x - b.x, a.y - b.y, a.xx + b.xx, a.yy + b.yy, a.xy + b.xy};
  const float apart = sum.xx * sum.y * sum.y + sum.yy * sum.x * sum.x - 2 * sum.xy * sum.x * sum.y;
  const float spread = 4 * std::sqrt(std::max(a.determinant(), 0.0F) * std::max(b.determinant(), 0.0F));
  const float distance =
      apart / (sum.determinant() + kTiny) / 4 + std::log(sum.determinant() / (spread + kTiny) + kTiny) / 2;
  return 1 - std::sqrt(1 - std::exp(-std::clamp(distance, kTiny, 100.0F)) + kTiny);
}

// The work on one picture. A candidate is a key that sorts as it should: its score's bits over its inverted number.
class Selection {
 public:
  Selection(const Suppress& op, const Suppress::Operands& operands, int64_t picture)
      : op_(op), at_(operands), picture_(picture) {}

  std::span<uint64_t> sorted_candidates(uint64_t* keys) const {
    uint64_t* end = keys;
    for (int64_t box = 0; box < boxes_; ++box) {
      const float best = at_.scores[picture_ * boxes_ + box];
      for (int64_t c = 0; best > 0 && c < per_box_; ++c) {
        const float score = op_.every_class ? op_.table.score(row(box), c) : best;
        const uint64_t key =
            uint64_t{std::bit_cast<uint32_t>(score)} << 32 | ~static_cast<uint32_t>(box * per_box_ + c);
        if (score <= best && score > threshold(class_of(key), 0, op_.confidence)) *end++ = key;
      }
    }
    uint64_t* last = keys + std::min(end - keys, op_.candidates);
    std::nth_element(keys, last, end, std::greater());
    std::sort(keys, last, std::greater());
    return {keys, last};
  }

  bool is_suppressed(uint64_t key, std::span<const uint64_t> better) const {
    const int32_t class_id = class_of(key);
    const float most = threshold(class_id, 1, op_.iou);
    const auto corners = [&](uint64_t of) { return corners_of(op_.table, row(box_of(of))); };
    const auto gaussian = [&](uint64_t of) { return Gaussian::of(corners(of), row(box_of(of))[first_extra_]); };
    return most < 1 && std::ranges::any_of(better, [&](uint64_t other) {
             if (!op_.agnostic && class_of(other) != class_id) return false;
             return (op_.oriented ? probabilistic_iou(gaussian(other), gaussian(key))
                                  : upright_iou(corners(other), corners(key))) > most;
           });
  }

  void write(uint64_t key, int64_t place) const {
    const BoxTable::Row fields = row(box_of(key));
    const auto to_picture = [&](float value, int64_t axis) {
      const Fitting::Axis& fitting = axis == 0 ? at_.fittings[picture_].x : at_.fittings[picture_].y;
      const float position = value * static_cast<float>(axis == 0 ? op_.unit.width : op_.unit.height);
      return op_.oriented ? fitting.to_picture(position) : fitting.clipped(position);
    };
    const Corners corners = corners_of(op_.table, fields);
    float* result = at_.rows + place * (Suppress::kFields + op_.extras);
    for (int i = 0; i < 4; ++i) *result++ = to_picture(corners[i], i % 2);
    *result++ = std::bit_cast<float>(static_cast<uint32_t>(key >> 32));
    *result++ = static_cast<float>(class_of(key));
    for (int64_t i = 0; i < op_.extras; ++i) {
      const int64_t axis = op_.point_size > 0 ? i % op_.point_size : 2;
      *result++ = axis < 2 ? to_picture(fields[first_extra_ + i], axis) : fields[first_extra_ + i];
    }
    at_.boxes[place] = box_of(key);
  }

 private:
  BoxTable::Row row(int64_t box) const { return op_.table.row(at_.values, at_.layout.strides, picture_, box); }
  int32_t box_of(uint64_t key) const { return static_cast<int32_t>(~static_cast<uint32_t>(key) / per_box_); }
  int32_t class_of(uint64_t key) const {
    return op_.every_class ? static_cast<int32_t>(~static_cast<uint32_t>(key) % per_box_)
                           : at_.classes[picture_ * boxes_ + ~static_cast<uint32_t>(key)];
  }
  float threshold(size_t class_id, int which, float otherwise) const {
    return class_id < at_.thresholds.size() / 2 ? at_.thresholds[2 * class_id + which] : otherwise;
  }

  const Suppress& op_;
  const Suppress::Operands& at_;
  const int64_t picture_;
  const int64_t boxes_ = op_.table.boxes(at_.layout.shape);
  const uint32_t per_box_ = op_.every_class ? op_.table.classes : 1;
  const int64_t first_extra_ = op_.table.first_extra();
};

}  // namespace

std::string Suppress::attributes() const {
  return fmt::format("{} over {} iou {} keep {} of {}{}{}{} extras {} by {} unit {}x{}", table.text(), confidence, iou,
                     capacity, candidates, every_class ? " every class" : "", agnostic ? " agnostic" : "",
                     oriented ? " oriented" : "", extras, point_size, unit.width, unit.height);
}

std::vector<TensorType> Suppress::infer(Types inputs) const {
  table.require(inputs[0], extras);
  if (oriented && extras < 1) fail("oriented boxes need an angle");
  const int64_t pictures = inputs[0].shape[0];
  if (inputs[3] != TensorType{DType::kInt32, {pictures, Fitting::kFields}})
    fail("the table of boxes {} is not for the pictures of {}", to_string(inputs[0]), to_string(inputs[3]));
  if (most_keys(inputs[0].shape) > INT32_MAX) fail("{} has more than 2^31 scores a picture", to_string(inputs[0]));
  return {{DType::kFloat32, {pictures, capacity, kFields + extras}},
          {DType::kInt32, {pictures}},
          {DType::kInt32, {pictures, capacity}}};
}

void Suppress::reference(Tensors inputs, Tensors outputs) const {
  const Layout layout = Layout::dense(inputs[0].shape());
  const Operands operands{layout,
                          inputs[0].as<float>().data(),
                          inputs[1].as<float>().data(),
                          inputs[2].as<int32_t>().data(),
                          reinterpret_cast<const Fitting*>(inputs[3].data()),
                          inputs.size() > 4 ? inputs[4].as<float>() : std::span<float>(),
                          outputs[0].as<float>().data(),
                          outputs[1].as<int32_t>().data(),
                          outputs[2].as<int32_t>().data()};
  const Tensor keys({DType::kUint64, {most_keys(layout.shape)}});
  for (int64_t picture = 0; picture < layout.shape[0]; ++picture) select(operands, picture, keys.as<uint64_t>().data());
}

int64_t Suppress::most_keys(const Shape& shape) const { return table.boxes(shape) * (every_class ? table.classes : 1); }

void Suppress::select(const Operands& operands, int64_t picture, uint64_t* keys) const {
  const int64_t first = picture * capacity;
  std::fill_n(operands.rows + first * (kFields + extras), capacity * (kFields + extras), 0);
  std::fill_n(operands.boxes + first, capacity, 0);
  const Selection selection(*this, operands, picture);
  int32_t kept = 0;
  size_t suppressors = 0;  // They move to the front of the keys.
  for (const uint64_t key : selection.sorted_candidates(keys)) {
    if (kept == capacity) break;
    const bool stays = !selection.is_suppressed(key, {keys, suppressors});
    if (stays) selection.write(key, first + kept++);
    if (stays || oriented) keys[suppressors++] = key;
  }
  operands.counts[picture] = kept;
}

}  // namespace planish
