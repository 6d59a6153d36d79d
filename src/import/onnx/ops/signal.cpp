// Fourier transforms, as products with a matrix of sines and cosines, and the windows that go with them.
#include <numbers>

#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// Along the second last axis of x, whose last holds a real number, or a real and an imaginary part.
Wire fourier(OnnxNode& n, Wire x, int64_t length, bool inverse, bool onesided) {
  const int64_t parts = x.extent(-1);
  if (parts != 1 && parts != 2) fail("the last axis of the signal must have 1 or 2 elements, not {}", parts);
  if (length < 1) fail("the length of the transform is {}, but must be positive", length);
  const bool to_real = inverse && onesided;
  const int64_t half = table_size(length) / 2 + 1;
  const int64_t from = std::min(x.extent(-2), to_real ? half : length);
  const int64_t to = onesided && !inverse ? half : length;
  table_size(from * to * parts * 2);

  // Rotations [length, part in, part out], looked up by the product of the two indices.
  const Wire rotations = n.table({x.dtype(), {length, 2, 2}}, [&](int64_t i) {
    const int64_t step = i / 4;
    const double angle = (inverse ? kTurn : -kTurn) * static_cast<double>(step) / static_cast<double>(length);
    const double entries[] = {std::cos(angle), std::sin(angle), -std::sin(angle), std::cos(angle)};
    return entries[i % 4] / static_cast<double>(inverse ? length : 1);
  });
  const int64_t parts_out = to_real ? 1 : 2;
  const Wire phases = call(Fn::kRem, n.iota(from).unsqueeze(1) * n.iota(to), n.index(length));
  Wire matrix = rotations.slice(1, 0, parts).slice(2, 0, parts_out).gather(0, phases).move_axis(2, 1);
  if (to_real) {  // Each frequency stands for its mirror image too.
    const auto copies = [&](int64_t k) { return k == 0 || 2 * k == length ? 1 : 2; };
    matrix = matrix * n.table({x.dtype(), {from, 1, 1, 1}}, copies);
  }
  const Wire y = matmul(x.slice(-2, 0, from).flatten(x.rank() - 2), matrix.flatten(2));
  return y.reshape(joined(x.extents(0, x.rank() - 2), {to, parts_out}));
}

void dft(OnnxNode& n) {
  const int axis = n.input(0).axis(n.opset() < 20 ? n.integer("axis", 1) : n.has_input(2) ? n.known_int(2) : -2);
  if (axis == n.input(0).rank() - 1)
    fail("the last axis holds the real and imaginary parts, and cannot be transformed");
  const Wire x = n.input(0).move_axis(axis, -2);
  const bool inverse = n.flag("inverse");
  const bool onesided = n.flag("onesided");
  const int64_t whole = inverse && onesided ? 2 * (x.extent(-2) - 1) : x.extent(-2);
  n.set(fourier(n, x, n.has_input(1) ? n.known_int(1) : whole, inverse, onesided).move_axis(-2, axis));
}

void stft(OnnxNode& n) {
  const Wire x = n.input(0).rank() == 2 ? n.input(0).unsqueeze(2) : n.input(0).of_rank(3, "the signal");
  const int64_t step = n.known_int(1);
  const int64_t length = n.has_input(3) ? n.known_int(3) : n.has_input(2) ? n.input(2).count() : x.extent(1);
  if (step < 1 || length < 1 || length > x.extent(1))
    fail("cannot cut frames of {} samples, {} apart, from a signal of {}", length, step, x.extent(1));
  const Strides strides = dense_strides(x.shape());
  Wire frames = x.view({{x.extent(0), (x.extent(1) - length) / step + 1, length, x.extent(2)},
                        {strides[0], std::min(step, x.extent(1)) * strides[1], strides[1], 1}});
  if (n.has_input(2)) frames = frames * n.input(2).of_shape({length}, "the window").unsqueeze(1);
  n.set(fourier(n, frames, length, false, n.flag("onesided", true)));
}

void cosine_window(OnnxNode& n, double a0, double a1, double a2) {
  const int64_t size = table_size(n.known_int(0));
  const auto period = static_cast<double>(n.flag("periodic", true) ? size : size - 1);
  n.set(n.table({n.dtype("output_datatype", DType::kFloat32), {size}}, [&](int64_t i) {
    const double angle = kTurn * static_cast<double>(i) / period;
    return a0 - a1 * std::cos(angle) + a2 * std::cos(2 * angle);
  }));
}

void hann_window(OnnxNode& n) { cosine_window(n, 0.5, 0.5, 0); }
void hamming_window(OnnxNode& n) { cosine_window(n, 25.0 / 46, 21.0 / 46, 0); }
void blackman_window(OnnxNode& n) { cosine_window(n, 0.42, 0.5, 0.08); }

// Triangular filters, evenly spaced in mels, with their corners on whole bins.
void mel_weight_matrix(OnnxNode& n) {
  const int64_t filters = table_size(n.known_int(0));
  const int64_t length = table_size(n.known_int(1));
  const auto mel = [](double hertz) { return std::log1p(hertz / 700); };
  const double lowest = mel(n.known_real(3));
  const double spacing = (mel(n.known_real(4)) - lowest) / static_cast<double>(filters + 2);
  const double bins_per_hertz = static_cast<double>(length + 1) / n.known_real(2);
  const auto corner = [&](int64_t i) {
    return std::floor(700 * std::expm1(lowest + static_cast<double>(i) * spacing) * bins_per_hertz);
  };
  n.set(n.table({n.dtype("output_datatype", DType::kFloat32), {length / 2 + 1, filters}}, [&](int64_t i) {
    const int64_t row = i / filters;
    const double distance = static_cast<double>(row) - corner(i % filters + 1);
    const double width = corner(i % filters + (distance < 0 ? 0 : 2)) - corner(i % filters + 1);
    return distance == 0 ? 1 : width == 0 ? 0 : std::max(1 - distance / width, 0.0);
  }));
}

}  // namespace

Operators signal_operators() {
  return {
      {"DFT", {dft, inputs_at(1, 2)}, "A matrix product, for lengths up to about 8000."},
      {"STFT", {stft, inputs_at(1, 3)}},
      {"HannWindow", {hann_window, inputs_at(0)}},
      {"HammingWindow", {hamming_window, inputs_at(0)}},
      {"BlackmanWindow", {blackman_window, inputs_at(0)}},
      {"MelWeightMatrix", {mel_weight_matrix, inputs_at(0, 1, 2, 3, 4)}},
  };
}

}  // namespace planish::onnx
