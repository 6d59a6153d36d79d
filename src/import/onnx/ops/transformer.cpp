// The fused layers that ONNX Runtime's optimiser writes into transformers.
#include "import/onnx/ops/attention.h"
#include "import/onnx/ops/normalization.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

constexpr float kEpsilon = 1e-12F;

// Which keys count, to broadcast against scores [B,H,S,T]. A vector gives the end of each row, then maybe its start.
Wire key_mask(OnnxNode& n, Wire mask, Wire scores) {
  if (mask.rank() == 2 || mask.rank() == 3)
    return mask.cast(DType::kBool)
        .unsqueeze(1)
        .reshape({mask.extent(0), 1, mask.rank() == 3 ? mask.extent(1) : 1, mask.extent(-1)});
  const int64_t batch = scores.extent(0);
  if (mask.rank() != 1 || (mask.count() != batch && mask.count() != 2 * batch))
    fail("a mask of shape {} is not supported", to_string(mask.shape()));
  const Wire keys = n.iota(scores.extent(3), mask.dtype());
  const Wire before_end = keys < mask.slice(0, 0, batch).along(0, 4);
  if (mask.count() == batch) return before_end;
  return call(Fn::kAnd, before_end, call(Fn::kLessEqual, mask.slice(0, batch, batch).along(0, 4), keys));
}

Wire attend(OnnxNode& n, const Wires& qkv, std::optional<Wire> mask, std::optional<Wire> bias, int64_t past) {
  Wire scores = attention_scores(n, qkv[0], qkv[1]);
  if (bias) scores = scores + *bias;
  if (mask) {
    const Wire penalty = scores.filled({}, n.real("mask_filter_value", -10000));
    scores = scores + select(key_mask(n, *mask, scores), scores.filled({}, 0), penalty);
  }
  if (n.flag("unidirectional")) scores = select(causal_mask(n, scores, past), scores, scores.filled({}, -INFINITY));
  return merge_heads(weigh_values(scores.softmax(-1), qkv[2]));
}

// `projected` has the queries, keys and values side by side, and `past` the earlier keys and values.
void self_attention(OnnxNode& n, Wire projected, std::optional<Wire> mask, std::optional<Wire> past,
                    std::optional<Wire> bias) {
  if (n.flag("do_rotary") || n.flag("past_present_share_buffer"))
    fail("do_rotary and past_present_share_buffer are not supported: use the model as it was before optimisation");
  const Shape widths = n.ints("qkv_hidden_sizes", Shape(3, projected.extent(-1) / 3));
  if (widths.size() != 3) fail("qkv_hidden_sizes must have 3 entries");
  Wires qkv;
  int64_t start = 0;
  for (const int64_t width : widths) {
    qkv.push_back(split_heads(projected.slice(-1, start, width), n.integer("num_heads")));
    start += width;
  }
  for (int i = 0; i < 2 && past; ++i) qkv[1 + i] = concat({past->pick(0, i), qkv[1 + i]}, 2);
  n.set(attend(n, qkv, mask, bias, qkv[1].extent(2) - qkv[0].extent(2)));
  if (n.wants(1)) n.set(1, stack({qkv[1], qkv[2]}, 0));
}

void attention(OnnxNode& n) {
  self_attention(n, matmul(n.input(0), n.input(1), n.optional_input(2)), n.optional_input(3), n.optional_input(4),
                 n.optional_input(5));
}

void quantized_attention(OnnxNode& n) {
  const auto centred = [&](int index, int zero) {
    const Wire x = n.input(index).cast(DType::kInt32);
    return n.has_input(zero) ? x - n.input(zero).cast(DType::kInt32) : x;
  };
  const Wire scale = n.input(3).widened() * n.input(4).widened();
  const Wire product = matmul(centred(0, 6), centred(1, 7)).cast(scale.dtype()) * scale;
  self_attention(n, product.cast(n.input(2).dtype()) + n.input(2), n.optional_input(5), n.optional_input(8),
                 std::nullopt);
}

void multi_head_attention(OnnxNode& n) {
  if (!n.has_input(2) || n.has_input(8))
    fail("packed inputs and shared buffers are not supported: use the model as it was before optimisation");
  Wires qkv;
  int64_t start = 0;
  for (int i = 0; i < 3; ++i) {
    Wire x = n.input(i);
    if (x.rank() == 3) {  // Cached keys and values come with their heads split and their bias added.
      if (n.has_input(3)) x = x + n.input(3).slice(0, start, x.extent(2));
      start += x.extent(2);
      x = split_heads(x, n.integer("num_heads"));
    }
    qkv.push_back(i > 0 && n.has_input(5 + i) ? concat({n.input(5 + i), x}, 2) : x);
  }
  n.set(attend(n, qkv, n.optional_input(4), n.optional_input(5), n.has_input(6) ? n.input(6).extent(2) : 0));
  n.set(1, qkv[1]);
  n.set(2, qkv[2]);
}

void skip_layer_normalization(OnnxNode& n) {
  const Wire sum = (n.has_input(4) ? n.input(0) + n.input(4) : n.input(0)) + n.input(1);
  const LayerNorm norm = layer_norm(sum, -1, n.real("epsilon", kEpsilon), n.input(2), n.optional_input(3));
  n.set(0, norm.result);
  n.set(1, norm.mean);
  n.set(2, norm.inverse_deviation);
  n.set(3, sum);
}

void embed_layer_normalization(OnnxNode& n) {
  const Wire ids = n.input(0).of_rank(2, "the ids");
  Wire sum = n.input(2).gather(0, ids) +
             (n.has_input(8) ? n.input(3).gather(0, n.input(8)) : n.input(3).slice(0, 0, ids.extent(1)));
  if (n.has_input(1)) sum = sum + n.input(4).gather(0, n.input(1));
  n.set(0, layer_norm(sum, -1, n.real("epsilon", kEpsilon), n.input(5), n.input(6)).result);
  n.set(1, n.has_input(7) ? n.input(7).sum(1) : ids.filled({ids.extent(0)}, 0));
  n.set(2, sum);
}

}  // namespace

Operators transformer_operators() {
  return {
      {"com.microsoft.Attention", {attention}, "Without do_rotary, a shared buffer or a 4-D mask."},
      {"com.microsoft.QAttention", {quantized_attention}, "As com.microsoft.Attention."},
      {"com.microsoft.MultiHeadAttention", {multi_head_attention}, "Without packed inputs or a shared buffer."},
      {"com.microsoft.SkipLayerNormalization", {skip_layer_normalization}},
      {"com.microsoft.EmbedLayerNormalization", {embed_layer_normalization}},
  };
}

}  // namespace planish::onnx
