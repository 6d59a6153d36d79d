// Attention, as matrix products and a softmax: the form that exporters write, and that the passes know.
#include "import/onnx/ops/attention.h"

#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

Wire shared_heads(Wire x, int64_t heads) {
  if (x.extent(1) == 0 || heads % x.extent(1) != 0)
    fail("{} query heads cannot share {} key and value heads", heads, x.extent(1));
  return x.repeat(1, heads / x.extent(1));
}

Wire scaled_queries(OnnxNode& n, Wire q) {
  if (n.real("scale", 0) != 0) return q * n.real("scale");
  return (q.widened() * n.number(1 / std::sqrt(q.extent(-1)), q.filled({}, 0).widened().dtype())).cast(q.dtype());
}

Wire masked(Wire scores, Wire allowed) { return select(allowed, scores, scores.filled({}, -INFINITY)); }

void attention(OnnxNode& n) {
  const bool is_packed = n.input(0).rank() == 3;
  const auto heads = [&](int index, std::string_view count) {
    return is_packed ? split_heads(n.input(index), n.integer(count)) : n.input(index);
  };
  const auto after_past = [&](int index, Wire x) { return n.has_input(index) ? concat({n.input(index), x}, 2) : x; };
  const Wire k = after_past(4, heads(1, "kv_num_heads"));
  const Wire v = after_past(5, heads(2, "kv_num_heads"));

  Wire scores = attention_scores(n, heads(0, "q_num_heads"), k);
  if (const double cap = n.real("softcap", 0); cap > 0)
    scores = map({scores}, [&](Terms t) { return call(Fn::kTanh, t[0] / cap) * cap; });
  const Wire unmasked = scores;
  if (n.has_input(3)) {
    const Wire given = n.input(3);
    const bool is_bool = given.dtype() == DType::kBool;
    const Wire mask = given.pad(-1, 0, k.extent(2) - given.extent(-1), given.filled({}, is_bool ? 0 : -INFINITY));
    scores = is_bool ? masked(scores, mask) : scores + mask.cast(scores.dtype());
  }
  if (n.flag("is_causal")) scores = masked(scores, causal_mask(n, scores, n.has_input(4) ? n.input(4).extent(2) : 0));
  if (n.has_input(6)) scores = masked(scores, n.iota(k.extent(2)) < n.input(6).along(0, 4));
  const Wire weights = scores.softmax(-1);

  const Wire y = weigh_values(weights, v);
  n.set(0, is_packed ? merge_heads(y) : y);
  n.set(1, k);
  n.set(2, v);
  const int64_t mode = n.integer("qk_matmul_output_mode", 0);
  n.set(3, mode == 3 ? weights : mode == 2 ? scores : unmasked);
}

Var modified(OnnxNode& n, std::string_view modifier, Wire x) {
  if (!n.has(modifier)) return n.hold(x);
  const std::vector<Var> results = n.expand(n.subgraph(modifier), std::array{n.hold(x)});
  if (results.size() != 1) fail("its {} must have one output", modifier);
  return results[0];
}

void flex_values(OnnxNode& n) { n.set(weigh_values(n.input(0), n.input(1))); }

void flex_softmax(OnnxNode& n) {
  n.defer({flex_values}, {modified(n, "prob_mod", n.input(0).softmax(-1)), n.input_var(1)}, n.output_vars());
}

void flex_attention(OnnxNode& n) {
  const Wire scores = attention_scores(n, n.input(0).widened(), n.input(1).widened());
  const Var changed = modified(n, "score_mod", scores.cast(n.dtype("softmax_precision", scores.dtype())));
  n.defer({flex_softmax}, {changed, n.input_var(2)}, n.output_vars());
}

// A state [B,G,Dk,Dv] that each token decays and adds to, unrolled over the tokens.
void linear_attention(OnnxNode& n) {
  const int64_t groups = n.integer("kv_num_heads");
  const auto heads = [&](int index, int64_t count) { return split_heads(n.input(index).widened(), count); };
  const Wire q = scaled_queries(n, heads(0, n.integer("q_num_heads")));
  const Wire k = heads(1, groups);
  const Wire v = heads(2, groups);
  enum { kGatedDelta, kGated, kDelta };
  const int rule = n.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  std::optional<Wire> decay;
  std::optional<Wire> beta;
  if (rule == kGatedDelta || rule == kGated) decay = heads(4, groups).call(Fn::kExp);
  if (rule == kGatedDelta || rule == kDelta) beta = heads(5, n.input(5).extent(-1));

  const Shape shape = {k.extent(0), groups, k.extent(3), v.extent(3)};
  Wire state = n.has_input(3) ? n.input(3).widened().of_shape(shape, "the state") : k.filled(shape, 0);
  Wires outputs = {q.filled({q.extent(0), q.extent(1), 0, v.extent(3)}, 0)};
  for (int64_t t = 0; t < unrolled(q.extent(2)); ++t) {
    const Wire key = k.slice(2, t, 1);
    Wire value = v.slice(2, t, 1);
    if (decay) state = state * decay->slice(2, t, 1).move_axis(2, 3);
    if (beta) value = beta->slice(2, t, 1) * (value - matmul(key, state));
    state = state + key.move_axis(2, 3) * value;
    outputs.push_back(weigh_values(q.slice(2, t, 1), state));
  }
  n.set(0, merge_heads(concat(outputs, 2)).cast(n.input(0).dtype()));
  n.set(1, state.cast(n.input(n.has_input(3) ? 3 : 0).dtype()));
}

void rotary_embedding(OnnxNode& n) {
  const bool is_packed = n.input(0).rank() == 3;
  const Wire x = is_packed ? split_heads(n.input(0), n.integer("num_heads")) : n.input(0).of_rank(4, "the input");
  const int64_t given = n.integer("rotary_embedding_dim", 0);
  const int64_t half = (given != 0 ? given : x.extent(3)) / 2;
  const auto angles = [&](int index) {
    return (n.has_input(3) ? n.input(index).gather(0, n.input(3)) : n.input(index)).unsqueeze(-3).slice(-1, 0, half);
  };
  const Wire cos = angles(1);
  const Wire sin = angles(2);
  const bool interleaved = n.flag("interleaved");
  const Wire a = x.slice(3, 0, half, interleaved ? 2 : 1);
  const Wire b = interleaved ? x.slice(3, 1, half, 2) : x.slice(3, half, half);
  const Wire real = map({a, b, cos, sin}, [](Terms t) { return t[0] * t[2] - t[1] * t[3]; });
  const Wire imaginary = map({a, b, cos, sin}, [](Terms t) { return t[0] * t[3] + t[1] * t[2]; });
  Wire y = stack({real, imaginary}, interleaved ? 4 : 3).reshape(joined(x.extents(0, 3), {2 * half}));
  if (2 * half < x.extent(3)) y = concat({y, x.slice(3, 2 * half, x.extent(3) - 2 * half)}, 3);
  n.set(is_packed ? merge_heads(y) : y);
}

}  // namespace

Wire split_heads(Wire x, int64_t heads) {
  if (x.rank() != 3 || heads < 1 || x.extent(2) % heads != 0)
    fail("cannot split {} into {} heads", to_string(x.type()), heads);
  return x.reshape({x.extent(0), x.extent(1), heads, x.extent(2) / heads}).move_axis(2, 1);
}

Wire merge_heads(Wire x) { return x.move_axis(1, 2).reshape({x.extent(0), x.extent(2), x.extent(1) * x.extent(3)}); }

Wire attention_scores(OnnxNode& n, Wire q, Wire k) {
  return matmul(scaled_queries(n, q.of_rank(4, "the queries")),
                shared_heads(k.of_rank(4, "the keys"), q.extent(1)).move_axis(2, 3));
}

Wire causal_mask(OnnxNode& n, Wire scores, int64_t past) {
  return call(Fn::kLessEqual, n.iota(scores.extent(-1)), (n.iota(scores.extent(-2)) + n.index(past)).unsqueeze(1));
}

Wire weigh_values(Wire weights, Wire v) {
  return matmul(weights.cast(v.dtype()), shared_heads(v.of_rank(4, "the values"), weights.extent(1)));
}

Operators attention_operators() {
  return {
      {"Attention", {attention}},
      {"ai.onnx.preview.FlexAttention", {flex_attention}},
      {"LinearAttention", {linear_attention}},
      {"RotaryEmbedding", {rotary_embedding}},
  };
}

}  // namespace planish::onnx
