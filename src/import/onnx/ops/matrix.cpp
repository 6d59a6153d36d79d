// Matrix products.
#include <algorithm>

#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"
#include "ir/ops/determinant.h"

namespace planish::onnx {
namespace {

void mat_mul(OnnxNode& n) { n.set(matmul(n.input(0), n.input(1))); }

Wire operand(OnnxNode& n, int index, std::string_view transposed) {
  return n.flag(transposed) ? n.input(index).move_axis(-1, -2) : n.input(index);
}

void gemm(OnnxNode& n) {
  const Wire a = operand(n, 0, "transA").of_rank(2, "A");
  const Wire b = operand(n, 1, "transB").of_rank(2, "B");
  const double alpha = n.real("alpha", 1);
  const double beta = n.real("beta", 1);
  if (!n.has_input(2) || beta == 0) return n.set(matmul(a, b) * alpha);
  const Wire c = n.input(2) * beta;
  if (alpha == 1 && c.is_constant() && c.with_rank(2).shape() == Shape{1, b.extent(1)})
    return n.set(matmul(a, b, c.flatten()));
  n.set((matmul(a, b) * alpha + c).of_shape({a.extent(0), b.extent(1)}, "A * B + C"));
}

void fused_mat_mul(OnnxNode& n) {
  if (n.flag("transBatchA") || n.flag("transBatchB")) fail("transBatchA and transBatchB are not supported");
  n.set(matmul(operand(n, 0, "transA"), operand(n, 1, "transB")) * n.real("alpha", 1));
}

void determinant(OnnxNode& n) { n.set(add(Determinant{}, {n.input(0)})); }

// An operand of Einsum, with a label for each axis. Those under an ellipsis are 1, 2, ... from the right.
struct Labelled {
  Wire wire;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t extent(char label) const { return wire.extent(static_cast<int64_t>(labels.find(label))); }
  Shape extents(std::string_view some) const {
    Shape shape;
    for (const char label : some) shape.push_back(extent(label));
    return shape;
  }
  // With these axes in this order; a label that it repeats takes the diagonal, and one that it lacks has extent 1.
  Labelled arranged(const std::string& order) const {
    const Strides strides = dense_strides(wire.shape());
    Layout layout{Shape(order.size(), 1), Strides(order.size(), 0)};
    for (int axis = 0; axis < wire.rank(); ++axis) {
      if (wire.extent(axis) != extent(labels[axis])) fail("the axes labelled {} differ in extent", labels[axis]);
      layout.shape[order.find(labels[axis])] = wire.extent(axis);
      layout.strides[order.find(labels[axis])] += strides[axis];
    }
    return {wire.view(layout), order};
  }
};

// Each once.
std::string labels_where(std::string_view labels, const std::function<bool(char)>& keep) {
  std::string kept;
  for (const char label : labels)
    if (keep(label) && kept.find(label) == std::string::npos) kept += label;
  return kept;
}

std::string expand_ellipsis(std::string term, int rank) {
  const size_t at = term.find("...");
  if (at != std::string::npos) term.erase(at, 3);
  if (!std::all_of(term.begin(), term.end(), [](unsigned char c) { return std::isalpha(c) != 0; }))
    fail("the equation has a malformed term, \"{}\"", term);
  for (char label = 1; at != std::string::npos && term.size() < rank; ++label) term.insert(at, 1, label);
  return term;
}

// Sums over the labels that `needed` lacks.
Labelled summed(const Labelled& x, std::string_view needed) {
  const auto is_needed = [&](char label) { return needed.find(label) != std::string_view::npos; };
  const std::string kept = labels_where(x.labels, is_needed);
  const Wire all = x.arranged(kept + labels_where(x.labels, std::not_fn(is_needed))).wire;
  return {
      all.reduce(Reduce::Kind::kSum, axis_range(static_cast<int>(kept.size()), all.rank())).reshape(x.extents(kept)),
      kept};
}

// One batched matrix product, over the labels that both have and `needed` lacks.
Labelled contracted(const Labelled& left, const Labelled& right, const std::string& needed) {
  const Labelled a = summed(left, needed + right.labels);
  const Labelled b = summed(right, needed + left.labels);
  const auto is_needed = [&](char label) { return needed.find(label) != std::string::npos; };
  const std::string batch = labels_where(a.labels, [&](char label) { return b.has(label) && is_needed(label); });
  const std::string inner = labels_where(a.labels, [&](char label) { return b.has(label) && !is_needed(label); });
  const std::string rows = labels_where(a.labels, [&](char label) { return !b.has(label); });
  const std::string columns = labels_where(b.labels, [&](char label) { return !a.has(label); });
  const Shape depth = broadcast_shapes(a.extents(inner), b.extents(inner));
  const auto matrices = [&](const Labelled& x, const std::string& own) {
    const Wire whole = x.arranged(batch + own + inner).wire.broadcast(joined(x.extents(batch + own), depth));
    return whole.reshape(joined(x.extents(batch), {element_count(x.extents(own)), element_count(depth)}));
  };
  const Wire product = matmul(matrices(a, rows), matrices(b, columns).move_axis(-1, -2));
  return {product.reshape(joined(product.extents(0, product.rank() - 2), joined(a.extents(rows), b.extents(columns)))),
          batch + rows + columns};
}

void einsum(OnnxNode& n) {
  std::string equation = n.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow) + ",";
  if (std::count(terms.begin(), terms.end(), ',') != n.input_count())
    fail("the equation \"{}\" does not have {} operands", equation, n.input_count());
  std::vector<Labelled> operands;
  std::string all;
  for (size_t start = 0; start < terms.size(); start = terms.find(',', start) + 1) {
    const Wire x = n.input(static_cast<int>(operands.size()));
    operands.push_back({x, expand_ellipsis(terms.substr(start, terms.find(',', start) - start), x.rank())});
    x.of_rank(static_cast<int>(operands.back().labels.size()), "an operand");
    all += operands.back().labels;
  }

  std::string output = labels_where(all, [&](char c) { return c >= 'A' && all.find(c) == all.rfind(c); });
  std::sort(output.begin(), output.end());
  output = arrow == std::string::npos ? "..." + output : equation.substr(arrow + 2);
  const size_t unlabelled = labels_where(all, [](char c) { return c < 'A'; }).size();
  output = expand_ellipsis(output, static_cast<int>(output.size() + unlabelled) - 3);
  if (output != labels_where(output, [&](char c) { return all.find(c) != std::string::npos; }))
    fail("the output of \"{}\" repeats a label, or has one that no operand has", equation);

  Labelled result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    result = contracted(result, operands[i], needed);
  }
  n.set(summed(result, output).arranged(output).wire);
}

}  // namespace

Operators matrix_operators() {
  return {
      {"MatMul", {mat_mul}},
      {"Det", {determinant}},
      {"Einsum", {einsum}},
      {"Gemm", {gemm}},
      {"com.microsoft.FusedMatMul", {fused_mat_mul}, "Without transBatchA and transBatchB."},
  };
}

}  // namespace planish::onnx
