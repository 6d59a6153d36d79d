#include "view/bands.h"

#include <algorithm>
#include <numeric>

namespace planish::view {
namespace {

constexpr int kLargestWhole = 600;  // In boxes, as are the next two.
constexpr int kLeastBand = 80;
constexpr int kLargestBand = 200;
constexpr int kMostOnward = 12;
// Edges may cross this many rows in all, for each sheet and for each box in it.
constexpr int kRowsPerSheet = 600;
constexpr int kRowsPerBox = 3;

// Each box as late as it can come, so that branches are not interleaved. Boxes count from the sheet's first.
std::vector<int> depth_first_order(const Sheet& sheet) {
  const int count = sheet.end - sheet.begin;
  std::vector<std::vector<int>> sources(count), ends(count);
  std::vector<bool> is_read(count), seen(count);
  for (const Edge& edge : sheet.edges) {
    sources[edge.to - sheet.begin].push_back(edge.from - sheet.begin);
    is_read[edge.from - sheet.begin] = true;
  }
  std::vector<int> roots, depths(count);
  for (int box = 0; box < count; ++box) {
    // The longest chain first, so that a short one, such as a bias, lies beside its reader.
    std::ranges::stable_sort(sources[box], std::greater(), [&](int source) { return depths[source]; });
    if (!sources[box].empty()) depths[box] = depths[sources[box][0]] + 1;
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

// About which row of its band each box will lie in: as high as it can, unless a lower one shortens its edges.
std::vector<int> rows_of(const Sheet& sheet, const std::vector<int>& order, const std::vector<int>& band_of) {
  std::vector<std::vector<int>> readers(order.size());
  std::vector<int> rows(order.size()), source_counts(order.size());
  for (const Edge& edge : sheet.edges) {
    const int from = edge.from - sheet.begin, to = edge.to - sheet.begin;
    if (band_of[from] != band_of[to]) continue;
    readers[from].push_back(to);
    ++source_counts[to];
  }
  for (const int box : order)
    for (const int reader : readers[box]) rows[reader] = std::max(rows[reader], rows[box] + 1);
  for (auto box = order.rbegin(); box != order.rend(); ++box)
    if (!readers[*box].empty() && source_counts[*box] <= readers[*box].size())
      rows[*box] = rows[std::ranges::min(readers[*box], {}, [&](int reader) { return rows[reader]; })] - 1;
  return rows;
}

}  // namespace

Bands cut_into_bands(const Sheet& sheet) {
  const std::vector<int> order = depth_first_order(sheet);
  std::vector<int> places(order.size()), band_of(order.size());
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
  const std::vector<int> rows = rows_of(sheet, order, band_of);
  std::vector<int> depths(result.bands.size()), budgets;
  for (int box = 0; box < rows.size(); ++box) depths[band_of[box]] = std::max(depths[band_of[box]], rows[box] + 1);
  for (const Band& band : result.bands)
    budgets.push_back(kRowsPerBox * static_cast<int>(band.boxes.size()) +
                      kRowsPerSheet / static_cast<int>(depths.size()));

  // Each band draws the edges that start in it, the shortest first, while its budget lasts.
  std::vector<std::pair<int, int>> by_length;
  for (int edge = 0; edge < sheet.edges.size(); ++edge) {
    const int from = sheet.edges[edge].from - sheet.begin, to = sheet.edges[edge].to - sheet.begin;
    const int bands_down = band_of[to] - band_of[from];
    if (bands_down == 0 || bands_down == 1)
      by_length.emplace_back(std::abs(bands_down * depths[band_of[from]] + rows[to] - rows[from]), edge);
    else
      result.far.push_back(edge);
  }
  std::ranges::sort(by_length);
  for (const auto& [length, edge] : by_length) {
    const int from = band_of[sheet.edges[edge].from - sheet.begin], to = band_of[sheet.edges[edge].to - sheet.begin];
    Band& band = result.bands[from];
    const bool fits = length <= budgets[from] && (to == from || band.onward.size() < kMostOnward);
    if (fits) budgets[from] -= length;
    (!fits ? result.far : to == from ? band.inner : band.onward).push_back(edge);
  }
  for (Band& band : result.bands) std::ranges::sort(band.inner);
  return result;
}

}  // namespace planish::view
