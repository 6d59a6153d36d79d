// [yolo] and [region]: from a map to rows of cx, cy, w, h in the picture's pixels, objectness and class probabilities.
#include "import/darknet/sections.h"

namespace planish::darknet {
namespace {

constexpr int64_t kBoxFields = 5;  // x, y, w, h, objectness.

// One head's input, seen as [batch, height, width, anchors, fields]. With channels last in memory, nothing moves.
class Head {
 public:
  // `mask` picks among the pairs of `anchors`.
  Head(Builder& b, const Options& options, Shape mask)
      : b_(b), map_(b.previous()), classes_(options.integer("classes", 20)) {
    const std::vector<double> pairs = options.reals("anchors");
    const int64_t count = mask.empty() ? options.integer("num", 1) : std::ssize(mask);
    if (map_.shape.channels != count * (kBoxFields + classes_))
      fail(
          "with {0} classes and {1} anchors it needs filters={2} before it, which is (classes + 5) * anchors, but {3} "
          "gives {4} channels",
          classes_, count, count * (kBoxFields + classes_), b.label(map_), map_.shape.channels);
    if (b.heads.classes != 0 && b.heads.classes != classes_)
      fail("it has classes={}, but the head before it has {}: set the same in each", classes_, b.heads.classes);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t pair = mask.empty() ? i : mask[i];
      if (2 * pair + 1 >= pairs.size())
        fail("it uses anchor {}, counting from 0, but anchors= has only {} pairs", pair, pairs.size() / 2);
      anchors_.insert(anchors_.end(), {pairs[2 * pair], pairs[2 * pair + 1]});
    }
    b.describe(fmt::format("{} anchors, {} classes", count, classes_));
    fields_ = b.reshape(b.add("Transpose", {map_.name}, {{"perm", Shape{0, 2, 3, 1}}}),
                        Shape{map_.shape.height, map_.shape.width, count, kBoxFields + classes_});
  }

  Name fields(int64_t first, int64_t count) const { return b_.slice(fields_, 4, first, count); }
  int64_t classes() const { return classes_; }

  // `offsets` are within a cell, and `sizes` in anchors, which are themselves in pixels or in cells.
  Map finish(const Name& offsets, const Name& sizes, const std::vector<Name>& scores, bool anchors_in_cells) {
    const auto [channels, height, width] = map_.shape;
    const int64_t count = std::ssize(anchors_) / 2;
    const double cell[] = {static_cast<double>(b_.picture().shape.width) / static_cast<double>(width),
                           static_cast<double>(b_.picture().shape.height) / static_cast<double>(height)};
    if (anchors_in_cells)
      for (size_t i = 0; i < anchors_.size(); ++i) anchors_[i] *= cell[i % 2];
    const Name cells = b_.add("Add", {counting({width, 1, 2}, 0), counting({height, 1, 1, 2}, 1)});
    std::vector<Name> parts = {b_.add("Mul", {b_.add("Add", {offsets, cells}), b_.reals({2}, cell)}),
                               b_.add("Mul", {sizes, b_.reals({count, 2}, anchors_)})};
    parts.insert(parts.end(), scores.begin(), scores.end());

    Heads& heads = b_.heads;
    heads.tables.push_back(b_.reshape(b_.concat(parts, 4), Shape{height * width * count, kBoxFields + classes_}));
    heads.boxes += height * width * count;
    heads.classes = classes_;
    if (b_.filters.contains(map_.layer)) heads.weights_per_class += b_.layers()[map_.layer].weights / channels * count;
    return {.shape = map_.shape};
  }

 private:
  // Pairs that count up in one of their two places, and are 0 in the other.
  Name counting(const Shape& shape, int place) const {
    std::vector<double> values(2 * shape[0]);
    for (int64_t i = 0; i < shape[0]; ++i) values[2 * i + place] = static_cast<double>(i);
    return b_.reals(shape, values);
  }

  Builder& b_;
  Map map_;
  int64_t classes_;
  std::vector<double> anchors_;
  Name fields_;
};

}  // namespace

Map yolo(Builder& b, const Options& options) {
  Head head(b, options, options.integers("mask", 0));
  // With new_coords, the convolution before it is the logistic one.
  const bool new_coords = options.flag("new_coords");
  const auto logistic = [&](const Name& x) { return new_coords ? x : b.add("Sigmoid", {x}); };
  const double scale = options.real("scale_x_y", 1);
  const Name offsets = b.affine(logistic(head.fields(0, 2)), scale, (1 - scale) / 2);
  const Name raw = head.fields(2, 2);
  const Name sizes = new_coords ? b.affine(b.add("Mul", {raw, raw}), 4) : b.add("Exp", {raw});
  return head.finish(offsets, sizes, {logistic(head.fields(4, 1 + head.classes()))}, false);
}

Map region(Builder& b, const Options& options) {
  if (options.integer("coords", 4) != 4) fail("Planish reads only coords=4");
  Head head(b, options, {});
  const Name offsets = b.add("Sigmoid", {head.fields(0, 2)});
  const Name sizes = b.add("Exp", {head.fields(2, 2)});
  const Name objectness = b.add("Sigmoid", {head.fields(4, 1)});
  const Name classes = head.fields(kBoxFields, head.classes());
  return head.finish(offsets, sizes, {objectness, options.flag("softmax") ? b.add("Softmax", {classes}) : classes},
                     true);
}

}  // namespace planish::darknet
