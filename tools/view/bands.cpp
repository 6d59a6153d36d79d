#include "view/bands.h"

#include <algorithm>
#include <numeric>

namespace planish::view {
namespace {

constexpr int kLargestWhole = 600;  // In boxes, as are the next two.
constexpr int kLeastBand = 80;
constexpr int kLargestBand = 200;
constexpr int kMostOnward = 12;
// Edges may cross this many rows in all, for each band and for each box in it.
constexpr int kRowsPerBand = 600;
constexpr int kRowsPerBox = 4;

// Each box as late as it can come, so that branches are not interleaved. Boxes count from the sheet's first.
std::vector<int> depth_first_order(const Sheet& sheet) {
  const int count = sheet.end - sheet.begin;
  std::vector<std::vector<int>> sources(count), ends(count);
  std::vector<bool> is_read(count), seen(count);
  for (const Edge& edge : sheet.edges) {
    sources[edge.to - sheet.begin].push_back(edge.from - sheet.begin);
    is_read[edge.from - sheet.begin] = true;
  }
  std::vector<int> roots;
  for (int box = 0; box < count; ++box) {
    if (is_read[box]) continue;
    roots.push_back(box);
    if (sources[box].size() == 1) ends[sources[box][0]].push_back(box);  // An output stays beside its source.
  }
  for (int box = 0; box < count; ++box) roots.push_back(box);  // For cycles.

  std::vector<int> order;
  std::vector<std::pair<int, size_t>> stack;
  const auto open = [&](int box) {
    if (!seen[box]) stack.emplace_back(box, 0);
    seen[box] = true;
  };
  for (const int root : roots) {
    for (open(root); !stack.empty();) {
      const auto [box, next] = stack.back();
      if (next < sources[box].size()) {
        ++stack.back().second;
        open(sources[box][next]);
        continue;
      }
      stack.pop_back();
      order.push_back(box);
      for (const int end : ends[box]) open(end);
    }
  }
  return order;
}

// Where each band ends: at the place within reach that the fewest edges cross.
std::vector<int> band_ends(const Sheet& sheet, const std::vector<int>& places) {
  const int count = static_cast<int>(places.size());
  std::vector<int> crossing(count + 1);  // Just before each place.
  for (const Edge& edge : sheet.edges) {
    const auto [first, last] = std::minmax(places[edge.from - sheet.begin], places[edge.to - sheet.begin]);
    ++crossing[first + 1];
    --crossing[last + 1];
  }
  std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  std::vector<int> ends;
  for (int start = 0; count > kLargestWhole && count - start > kLargestBand; ends.push_back(start)) {
    const auto from = crossing.begin() + start;
    start += static_cast<int>(std::min_element(from + kLeastBand, from + kLargestBand) - from);
  }
  ends.push_back(count);
  return ends;
}

// Moves the longest inner edges to `far`, until the rest are within the budget. `rows` is room to work in.
void drop_long_edges(const Sheet& sheet, const std::vector<int>& places, Band& band, std::vector<int>& rows,
                     std::vector<int>& far) {
  const auto from = [&](int edge) { return sheet.edges[edge].from - sheet.begin; };
  const auto to = [&](int edge) { return sheet.edges[edge].to - sheet.begin; };
  std::vector<int> edges = band.inner;
  std::ranges::stable_sort(edges, {}, [&](int edge) { return places[to(edge)]; });
  for (const int edge : edges) rows[to(edge)] = std::max(rows[to(edge)], rows[from(edge)] + 1);
  const auto length = [&](int edge) { return std::abs(rows[to(edge)] - rows[from(edge)]); };
  std::ranges::stable_sort(edges, {}, length);
  band.inner.clear();
  int budget = kRowsPerBand + kRowsPerBox * static_cast<int>(band.boxes.size());
  for (const int edge : edges) {
    budget -= length(edge);
    (budget >= 0 ? band.inner : far).push_back(edge);
  }
  std::ranges::sort(band.inner);
}

}  // namespace

Bands cut_into_bands(const Sheet& sheet) {
  const std::vector<int> order = depth_first_order(sheet);
  std::vector<int> places(order.size()), band_of(order.size()), rows(order.size());
  for (int place = 0; place < order.size(); ++place) places[order[place]] = place;

  Bands result;
  int place = 0;
  for (const int end : band_ends(sheet, places)) {
    Band& band = result.bands.emplace_back();
    for (; place < end; ++place) {
      band.boxes.push_back(sheet.begin + order[place]);
      band_of[order[place]] = static_cast<int>(result.bands.size()) - 1;
    }
  }
  for (int edge = 0; edge < sheet.edges.size(); ++edge) {
    const int from = band_of[sheet.edges[edge].from - sheet.begin], to = band_of[sheet.edges[edge].to - sheet.begin];
    Band& band = result.bands[from];
    (to == from                                           ? band.inner
     : to == from + 1 && band.onward.size() < kMostOnward ? band.onward
                                                          : result.far)
        .push_back(edge);
  }
  for (Band& band : result.bands) drop_long_edges(sheet, places, band, rows, result.far);
  return result;
}

}  // namespace planish::view
