// Matrix products.
#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"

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

}  // namespace

Operators matrix_operators() {
  return {
      {"MatMul", {mat_mul}},
      {"Gemm", {gemm}},
      {"com.microsoft.FusedMatMul", {fused_mat_mul}, "Without transBatchA and transBatchB."},
  };
}

}  // namespace planish::onnx
