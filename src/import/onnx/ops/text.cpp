// Text features, for tokens that are integers.
#include <algorithm>

#include "import/onnx/ops/index.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

// How often each of the n-grams [P,n] occurs in each row of tokens [B,T], with its items `step` apart: [B,P].
Wire occurrences(Wire tokens, Wire grams, int64_t step) {
  const int64_t starts = tokens.extent(1) - (grams.extent(1) - 1) * step;
  const Wire windows = tokens.view({{tokens.extent(0), starts, 1, grams.extent(1)}, {tokens.extent(1), 1, 0, step}});
  return call(Fn::kEqual, windows, grams).cast(DType::kFloat32).reduce(Reduce::Kind::kMin, {3}).pick(3, 0).sum(1);
}

void tf_idf_vectorizer(OnnxNode& n) {
  if (n.has("pool_strings")) fail("strings are not supported");
  const auto listed = [&](const Shape& values) {
    return n.table(Tensor::from_integers({DType::kInt64, {std::ssize(values)}}, values));
  };
  const Wire tokens = n.input(0).cast(DType::kInt64).with_rank(2).of_rank(2, "the input");
  const Wire pool = listed(n.ints("pool_int64s"));
  const Shape bounds = joined(n.ints("ngram_counts"), {pool.count()});
  const Shape columns = n.ints("ngram_indexes");
  if (columns.empty()) fail("ngram_indexes is empty");

  Wires counts;
  int64_t searches = 0;
  for (int64_t length = 1; length < bounds.size(); ++length) {
    const int64_t items = table_size(bounds[length]) - table_size(bounds[length - 1]);
    const Wire grams = pool.slice(0, bounds[length - 1], items).reshape({items / length, length});
    Wire count = n.number(0, DType::kFloat32).broadcast({tokens.extent(0), grams.extent(0)});
    const bool wanted = length >= n.integer("min_gram_length") && length <= n.integer("max_gram_length");
    const int64_t most_skipped = length == 1 ? 0 : unrolled(n.integer("max_skip_count"));
    for (int64_t skip = 0; wanted && skip <= most_skipped && (length - 1) * (skip + 1) < tokens.extent(1); ++skip) {
      unrolled(++searches);
      count = count + occurrences(tokens, grams, skip + 1);
    }
    counts.push_back(count);
  }
  Wire y = concat(counts, 1).of_shape({tokens.extent(0), std::ssize(columns)}, "the counts of the n-grams");
  enum { kTf, kIdf };
  const int mode = n.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == kIdf) y = call(Fn::kMin, y, y.filled({}, 1));
  if (const std::vector<float> weights = n.reals("weights"); mode != kTf && !weights.empty())
    y = y * n.table({DType::kFloat32, {std::ssize(weights)}}, [&](int64_t i) { return weights[i]; });
  const int64_t width = table_size(*std::max_element(columns.begin(), columns.end())) + 1;
  y = scatter_rows(n, y.filled({width, y.extent(0)}, 0), listed(columns), y.move_axis(0, 1), Scatter::Kind::kReplace);
  n.set(n.input(0).rank() == 2 ? y.move_axis(0, 1) : y.flatten());
}

}  // namespace

Operators text_operators() { return {{"TfIdfVectorizer", {tf_idf_vectorizer}, "For integer tokens."}}; }

}  // namespace planish::onnx
