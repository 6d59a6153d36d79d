// Graphviz takes minutes over thousands of boxes at once, and its time grows with the length of the edges too. So a
// large sheet is cut into bands, to be laid out apart and stacked, and edges that would be too long are not drawn.
#pragma once

#include "view/drawing.h"

namespace planish::view {

struct Band {
  std::vector<int> boxes;
  // Positions among the sheet's edges:
  std::vector<int> inner;
  std::vector<int> onward;  // Into the next band.
};

struct Bands {
  std::vector<Band> bands;
  std::vector<int> far;  // The other edges, which get a label at each end.
};

Bands cut_into_bands(const Sheet& sheet);

}  // namespace planish::view
