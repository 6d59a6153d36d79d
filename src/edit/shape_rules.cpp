// Types and shapes of standard ops where some extents vary. An op without a rule is left as it is, as are those that
// follow from it.
#include <algorithm>
#include <numeric>

#include "base/math.h"
#include "edit/facts.h"
#include "import/onnx/limits.h"
#include "import/onnx/tensor_reader.h"
#include "import/onnx/wire.h"

namespace planish::edit {
namespace {

using onnx::normal_axis;
using MaybeShape = std::optional<Extents>;

constexpr Extent kOne = {1};

struct Call {
  Facts& facts;
  const Node& node;

  const Fact& in(size_t index) const { return facts.input(node, index); }
  const Extents& shape(size_t index) const { return in(index).shape.value(); }
  int rank() const { return static_cast<int>(shape(0).size()); }
  int axis(int64_t fallback) const { return normal_axis(integer_or(node, "axis", fallback), rank()); }
  Shape list(std::string_view attribute, size_t input, const Shape& absent = {}) const {
    return facts.list(node, attribute, input, absent).value();
  }
  Extents unknown(int64_t rank) const {
    if (rank < 0 || rank > onnx::kMaxRank) fail("too many axes");
    Extents extents(rank);
    for (Extent& extent : extents) extent = facts.fresh();
    return extents;
  }
  // Of a list of numbers: its elements, as far as they are known.
  Extents listed(size_t index) const {
    if (in(index).elements) return *in(index).elements;
    return unknown(in(index).type().value().count());
  }
  Extent product(std::span<const Extent> factors) const {
    Extents rest(factors.begin(), factors.end());
    std::erase(rest, kOne);
    if (const std::optional<Shape> numbers = numbers_of(rest)) return {element_count(*numbers)};
    return rest.size() == 1 ? rest[0] : facts.fresh();
  }
  Extent checked(int64_t number) const { return number >= 0 ? Extent{number} : facts.fresh(); }
  Extents broadcast(Extents a, Extents b) const {
    if (a.size() < b.size()) std::swap(a, b);
    for (auto x = a.rbegin(), y = b.rbegin(); y != b.rend(); ++x, ++y) {
      if (*x == *y || *y == kOne || (x->known() && *x != kOne)) continue;
      *x = *x == kOne || y->known() ? *y : facts.fresh();
    }
    return a;
  }
};

int64_t small(int64_t number) {
  if (number < INT32_MIN || number > INT32_MAX) fail("past 32 bits");
  return number;
}

Extents same(const Call& c) { return c.shape(0); }

Extents broadcast(const Call& c) {
  Extents shape = c.shape(0);
  for (size_t i = 1; c.facts.opset() >= 7 && i < c.node.inputs.size(); ++i) shape = c.broadcast(shape, c.shape(i));
  return shape;
}

// Sizes are worked out only where no rounding mode or automatic padding comes in.
Extents windows(const Call& c) {
  const bool pools = c.node.op_type.ends_with("Pool");
  const size_t weight = c.node.op_type == "QLinearConv" ? 3 : 1;
  Extents shape = c.unknown(c.rank());
  shape.at(0) = c.shape(0)[0];
  if (c.node.op_type == "ConvTranspose") {
    shape.at(1) = c.product(Extents{c.shape(1).at(1), c.checked(integer_or(c.node, "group", 1))});
    return shape;
  }
  shape.at(1) = pools ? c.shape(0)[1] : c.shape(weight).at(0);
  if (integer_or(c.node, "ceil_mode", 0) != 0 || attribute_or<std::string>(c.node, "auto_pad", "NOTSET") != "NOTSET")
    return shape;
  const size_t count = shape.size() - 2;
  const Shape pads = attribute_or(c.node, "pads", Shape(2 * count));
  for (size_t i = 0; i < count; ++i) {
    const Extent side = c.shape(0)[i + 2];
    const Extent kernel =
        pools ? Extent{attribute_or(c.node, "kernel_shape", Shape()).at(i)} : c.shape(weight).at(i + 2);
    const int64_t stride = attribute_or(c.node, "strides", Shape(count, 1)).at(i);
    const int64_t dilation = small(attribute_or(c.node, "dilations", Shape(count, 1)).at(i));
    const int64_t change = small(pads.at(i)) + small(pads.at(i + count)) - (small(kernel.number) - 1) * dilation;
    if (!kernel.known() || stride < 1) continue;
    if (stride == 1 && change == 0) shape[i + 2] = side;
    if (side.known() && small(side.number) + change > 0) shape[i + 2] = {(side.number + change - 1) / stride + 1};
  }
  return shape;
}

Extents global_pool(const Call& c) {
  Extents shape = {c.shape(0).at(0), c.shape(0).at(1)};
  shape.resize(c.rank(), kOne);
  return shape;
}

Extents concat(const Call& c) {
  Extents shape = c.shape(0);
  const int axis = c.axis(1);
  for (size_t i = 1; i < c.node.inputs.size(); ++i) {
    for (int k = 0; k < c.rank(); ++k) {
      const Extent other = c.shape(i).at(k);
      if (k == axis)
        shape[k] =
            shape[k].known() && other.known() ? Extent{small(shape[k].number) + small(other.number)} : c.facts.fresh();
      else if (other.known() && !shape[k].known())
        shape[k] = other;
    }
  }
  return shape;
}

// A 0 copies the input's extent, so an element that varies is the result's extent only if it is the input's too.
Extents reshape(const Call& c) {
  Extents shape = c.listed(1);
  const Extents from = c.in(0).shape.value_or(Extents());
  const bool zero_copies = integer_or(c.node, "allowzero", 0) == 0;
  const auto rest = std::ranges::find(shape, Extent{-1});
  for (size_t i = 0; i < shape.size(); ++i) {
    if (zero_copies && shape[i] == Extent{0})
      shape[i] = i < from.size() ? from[i] : c.facts.fresh();
    else if (!c.in(1).elements || shape[i].number < 0 ||
             (zero_copies && !shape[i].known() && (i >= from.size() || from[i] != shape[i])))
      shape[i] = c.facts.fresh();
  }
  if (rest == shape.end() || !c.in(0).shape) return shape;
  Extents factors = from;
  Shape divisors;
  for (auto extent = shape.begin(); extent != shape.end(); ++extent) {
    if (extent == rest) continue;
    const auto match = std::ranges::find(factors, *extent);
    if (!extent->known() && match == factors.end()) return shape;
    if (extent->known())
      divisors.push_back(extent->number);
    else
      factors.erase(match);
  }
  Shape numbers;
  for (const Extent factor : factors)
    if (factor.known()) numbers.push_back(factor.number);
  std::erase_if(factors, [](Extent factor) { return factor.known(); });
  const int64_t count = element_count(numbers), divisor = element_count(divisors);
  if (divisor == 0 || count % divisor != 0) return shape;
  factors.push_back({count / divisor});
  *rest = c.product(factors);
  return shape;
}

Extents flatten(const Call& c) {
  const int axis = integer_or(c.node, "axis", 1) == c.rank() ? c.rank() : c.axis(1);
  return {c.product(std::span(c.shape(0)).first(axis)), c.product(std::span(c.shape(0)).subspan(axis))};
}

Extents transpose(const Call& c) {
  Extents shape;
  for (const int64_t axis : attribute_or(c.node, "perm", Shape())) shape.push_back(c.shape(0).at(axis));
  return shape.empty() ? Extents(c.shape(0).rbegin(), c.shape(0).rend()) : shape;
}

// Those axes, or all if none are listed, become 1 or go.
Extents collapse(const Call& c, const Shape& axes, bool keep) {
  std::vector<bool> chosen(c.rank(), axes.empty());
  for (const int64_t axis : axes) chosen[normal_axis(axis, c.rank())] = true;
  Extents shape;
  for (int i = 0; i < c.rank(); ++i)
    if (keep || !chosen[i]) shape.push_back(chosen[i] ? kOne : c.shape(0)[i]);
  return shape;
}

Extents squeeze(const Call& c) {
  const Shape axes = c.list("axes", 1);
  if (axes.empty()) fail("the axes that go depend on their extents");
  return collapse(c, axes, false);
}

Extents reduce(const Call& c) {
  const Shape axes = c.node.op_type.starts_with("Arg") ? Shape{c.axis(0)} : c.list("axes", 1);
  if (axes.empty() && integer_or(c.node, "noop_with_empty_axes", 0) != 0) return c.shape(0);
  return collapse(c, axes, integer_or(c.node, "keepdims", 1) != 0);
}

Extents unsqueeze(const Call& c) {
  Shape axes = c.list("axes", 1);
  for (int64_t& axis : axes) axis = normal_axis(axis, c.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(axes);
  Extents shape = c.shape(0);
  for (const int64_t axis : axes) shape.insert(shape.begin() + std::min(axis, std::ssize(shape)), kOne);
  return shape;
}

Extents slice(const Call& c) {
  const bool old = c.node.inputs.size() == 1;
  const auto bounds = [&](std::string_view name, size_t index) {
    Extents extents;
    if (!old) return c.listed(index);
    for (const int64_t number : c.list(name, index)) extents.push_back({number});
    return extents;
  };
  const Extents starts = bounds("starts", 1), ends = bounds("ends", 2);
  const auto axes = c.facts.list(c.node, "axes", 3, onnx::axis_range(0, static_cast<int>(starts.size())));
  const auto steps = c.facts.list(c.node, "", 4, Shape(starts.size(), 1));
  if (!axes || !steps) return c.unknown(c.rank());
  Extents shape = c.shape(0);
  for (size_t i = 0; i < starts.size(); ++i) {
    Extent& extent = shape[normal_axis(axes->at(i), c.rank())];
    const Extent start = starts[i], end = ends.at(i);
    const int64_t step = steps->at(i), size = extent.number;
    if (start == Extent{0} && step == 1 && (end == extent || end.number >= INT32_MAX)) continue;
    const auto place = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size); };
    const bool known = extent.known() && start.known() && end.known() && step > 0 && step <= INT32_MAX;
    extent =
        known ? Extent{ceil_div(std::max<int64_t>(place(end.number) - place(start.number), 0), step)} : c.facts.fresh();
  }
  return shape;
}

Extents gather(const Call& c) {
  Extents shape = c.shape(0);
  const auto at = shape.erase(shape.begin() + c.axis(0));
  shape.insert(at, c.shape(1).begin(), c.shape(1).end());
  return shape;
}

Extents filled(const Call& c, size_t index) {
  Extents shape = c.listed(index);
  for (Extent& extent : shape)
    if (extent.number < 0) extent = c.facts.fresh();
  return shape;
}

Extents matmul(const Call& c) {
  const Extents &a = c.shape(0), &b = c.shape(1);
  if (a.size() < 2 || b.size() < 2) fail("no rule for vectors");
  Extents shape = c.broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  return shape;
}

Extents gemm(const Call& c) {
  return {c.shape(0).at(integer_or(c.node, "transA", 0) != 0), c.shape(1).at(integer_or(c.node, "transB", 0) == 0)};
}

Extents resize(const Call& c) {
  Extents shape = c.unknown(c.rank());
  if (c.node.attributes.contains("axes") || c.node.attributes.contains("keep_aspect_ratio_policy") ||
      attribute_or<std::string>(c.node, "coordinate_transformation_mode", "") == "tf_crop_and_resize")
    return shape;
  if (c.in(3).elements && c.in(3).elements->size() == shape.size()) return filled(c, 3);
  const std::optional<Constant>& scales = c.in(c.node.inputs.size() == 2 ? 1 : 2).value;
  if (!scales || scales->type().count() != c.rank()) return shape;
  const std::vector<double> factors = scales->tensor().doubles();
  for (int i = 0; i < c.rank(); ++i)
    if (const auto whole = convert<int32_t>(factors[i]); whole == factors[i] && whole > 0)
      shape[i] = c.product(Extents{c.shape(0)[i], {whole}});
  return shape;
}

Extents pad(const Call& c) {
  Extents shape = c.unknown(c.rank());
  const std::optional<Shape> pads = c.facts.list(c.node, "pads", 1);
  for (int i = 0; pads && c.node.inputs.size() < 4 && i < c.rank(); ++i) {
    const int64_t more = small(pads->at(i)) + small(pads->at(i + c.rank()));
    const Extent extent = c.shape(0)[i];
    if (more == 0 || extent.known()) shape[i] = more == 0 ? extent : c.checked(small(extent.number) + more);
  }
  return shape;
}

Extents tile(const Call& c) {
  Extents shape = filled(c, 1);
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = c.product(Extents{shape[i], c.shape(0).at(i)});
  return shape;
}

Extents top_k(const Call& c) {
  Extents shape = c.shape(0);
  shape[c.axis(-1)] = c.node.inputs.size() > 1 ? filled(c, 1).at(0) : c.checked(integer_or(c.node, "k", -1));
  return shape;
}

Extents range(const Call& c) {
  const bool counts = c.in(0).elements == Extents{{0}} && c.in(2).elements == Extents{kOne} && c.in(1).elements;
  return counts ? filled(c, 1) : c.unknown(1);
}

Extents axes_asked(const Call& c) {
  const auto bound = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + c.rank() : at, 0, c.rank()); };
  const int64_t start = bound(integer_or(c.node, "start", 0));
  return {c.shape(0).begin() + start, c.shape(0).begin() + std::max(start, bound(integer_or(c.node, "end", c.rank())))};
}

Extents split(const Call& c, size_t output) {
  Extents shape = c.shape(0);
  Extent& extent = shape[c.axis(0)];
  const std::optional<Shape> sizes = c.facts.list(c.node, "split", 1);
  const int64_t parts = std::ssize(c.node.outputs);
  if (sizes && !sizes->empty())
    extent = c.checked(sizes->at(output));
  else if (parts > 1)
    extent = sizes && extent.known() && extent.number % parts == 0 ? Extent{extent.number / parts} : c.facts.fresh();
  return shape;
}

Extents recurrent(const Call& c, size_t output) {
  if (integer_or(c.node, "layout", 0) != 0) return c.unknown(output == 0 ? 4 : 3);
  Extents shape = {c.shape(1).at(0), c.shape(0).at(1), c.shape(2).at(2)};
  if (output == 0) shape.insert(shape.begin(), c.shape(0)[0]);
  return shape;
}

struct Rule {
  std::string_view ops;
  Extents (*shape)(const Call& call);
};

constexpr Rule kRules[] = {
    {"Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Cast CastLike Ceil Celu Clip Cos Cosh CumSum "
     "DequantizeLinear Dropout Elu Erf Exp Floor Gelu GroupNormalization HardSigmoid HardSwish Hardmax Identity "
     "InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log LogSoftmax LpNormalization Mish Neg Not "
     "PRelu QuantizeLinear RMSNormalization Reciprocal Relu Round ScatterElements ScatterND Selu Shrink Sigmoid Sign "
     "Sin Sinh Softmax Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Trilu",
     same},
    {"Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min "
     "Mod Mul Or Pow Sub Sum Where Xor",
     broadcast},
    {"AveragePool Conv ConvTranspose LpPool MaxPool QLinearConv", windows},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pool},
    {"ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
     "ReduceSumSquare",
     reduce},
    {"Concat", concat},
    {"ConstantOfShape", [](const Call& c) { return filled(c, 0); }},
    {"Expand", [](const Call& c) { return c.broadcast(c.shape(0), filled(c, 1)); }},
    {"Flatten", flatten},
    {"Gather", gather},
    {"GatherElements", [](const Call& c) { return c.shape(1); }},
    {"Gemm", gemm},
    {"MatMul", matmul},
    {"NonMaxSuppression",
     [](const Call& c) {
       return Extents{c.facts.fresh(), {3}};
     }},
    {"NonZero",
     [](const Call& c) {
       return Extents{c.rank() > 0 ? Extent{c.rank()} : c.facts.fresh(), c.facts.fresh()};
     }},
    {"Pad", pad},
    {"Range", range},
    {"Reshape", reshape},
    {"Resize Upsample", resize},
    {"Shape", [](const Call& c) { return Extents{{std::ssize(axes_asked(c))}}; }},
    {"Size", [](const Call&) { return Extents(); }},
    {"Slice", slice},
    {"Squeeze", squeeze},
    {"Tile", tile},
    {"TopK", top_k},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
};

// Of the first output.
std::optional<DType> dtype_of(const Call& c) {
  const std::string& op = c.node.op_type;
  if (is_among(op, "And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor")) return DType::kBool;
  if (is_among(op, "ArgMax ArgMin NonMaxSuppression NonZero Shape Size")) return DType::kInt64;
  if (op == "Cast") return onnx::dtype_from_code(integer_or(c.node, "to", 0));
  if (op == "ConstantOfShape") return attribute_or(c.node, "value", Constant(Tensor::zeros({}))).type().dtype;
  if (const int64_t code = integer_or(c.node, "output_dtype", 0)) return onnx::dtype_from_code(code);
  if (op == "QuantizeLinear")
    return c.node.inputs.size() > 2 && !c.node.inputs[2].empty() ? c.in(2).dtype : DType::kUint8;
  return c.in(op == "QLinearConv" ? 7 : is_among(op, "CastLike DequantizeLinear Where") ? 1 : 0).dtype;
}

template <class Make>
MaybeShape if_known(const Make& make) {
  try {
    return make();
  } catch (const std::bad_optional_access&) {
  } catch (const Error&) {
  }
  return std::nullopt;
}

// The elements of an operand with one axis at most, stretched to `count`.
std::optional<Extents> stretched(const Fact& fact, size_t count) {
  std::optional<Extents> elements = fact.elements;
  if (fact.value && fact.dtype == DType::kBool && fact.value->type().count() <= Constant::kEagerElements)
    elements = Fact::of(Constant(fact.value->tensor().cast(DType::kInt64))).elements;
  if (!elements || fact.rank() > 1) return std::nullopt;
  return elements->size() == count ? *elements : Extents(count, elements->at(0));
}

// Unset where it might be negative, or is not known.
std::optional<Extent> combine(Facts& facts, std::string_view op, Extent a, Extent b) {
  if (op == "Equal") {
    if (a == b) return kOne;
    return (a.known() && b.known()) || a.number < 0 || b.number < 0 ? std::optional(Extent{0}) : std::nullopt;
  }
  const Extent neutral = {op == "Mul" || op == "Div" ? 1 : 0};
  if (b == neutral) return a;
  if (a == neutral && (op == "Add" || op == "Mul")) return b;
  if (!a.known() || !b.known())
    return op == "Sub" || a.number < 0 || b.number < 0 ? std::nullopt : std::optional(facts.fresh());
  const int64_t x = small(a.number), y = small(b.number);
  if (op == "Div" && (x < 0 || y <= 0)) return std::nullopt;
  return Extent{small(op == "Add" ? x + y : op == "Sub" ? x - y : op == "Mul" ? x * y : x / y)};
}

}  // namespace

std::vector<Fact> apply_shape_rule(Facts& facts, const Node& node) {
  const Call c{facts, node};
  std::vector<Fact> results(node.outputs.size());
  if (is_among(node.op_type, "Split LSTM GRU RNN")) {
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = {c.in(0).dtype, if_known([&] { return node.op_type == "Split" ? split(c, i) : recurrent(c, i); })};
    return results;
  }
  const auto* rule = std::ranges::find_if(kRules, [&](const Rule& x) { return is_among(node.op_type, x.ops); });
  if (rule == std::end(kRules)) return results;
  results.at(0) = {dtype_of(c), if_known([&] { return rule->shape(c); })};
  if (node.op_type == "TopK") results.at(1) = {DType::kInt64, results[0].shape};
  return results;
}

void follow_elements(Facts& facts, const Node& node, Fact& result) {
  const Call c{facts, node};
  const std::string& op = node.op_type;
  const std::optional<TensorType> type = result.type();
  if (!type || type->rank() > 1 || type->count() > Constant::kEagerElements) return;
  if (op == "Shape" && c.in(0).shape) result.elements = axes_asked(c);
  if (op == "Size" && c.in(0).shape) result.elements = {{c.product(c.shape(0))}};
  if (op == "Cast" && c.in(0).elements) {
    for (const Extent element : *c.in(0).elements) small(element.number);
    result.elements = c.in(0).elements;
  }
  if (!is_among(op, "Add Sub Mul Div Equal Where")) return;
  const size_t count = type->count();
  const std::optional<Extents> a = stretched(c.in(0), count), b = stretched(c.in(1), count);
  const std::optional<Extents> otherwise = stretched(c.in(2), count);
  if (!a || !b || (op == "Where" && !otherwise)) return;
  Extents elements;
  for (size_t i = 0; i < count; ++i) {
    const std::optional<Extent> element =
        op == "Where" ? ((*a)[i] == kOne ? *b : *otherwise)[i] : combine(facts, op, (*a)[i], (*b)[i]);
    if (!element) return;
    elements.push_back(*element);
  }
  if (op == "Equal")
    result = Fact::of(Constant(Tensor::from_integers(*type, *numbers_of(elements))));
  else
    result.elements = elements;
}

}  // namespace planish::edit
