// Where everything lies, in pixels from the top left of its sheet. Graphviz decides.
#pragma once

#include "view/drawing.h"

namespace planish::view {

// The measures of a box, for which the text is set.
inline constexpr double kTitleHeight = 24;
inline constexpr double kLineHeight = 14;
inline constexpr double kPadding = 10;

struct Point {
  double x = 0;
  double y = 0;
};

struct Rectangle {
  Point corner;
  double width = 0;
  double height = 0;
};

struct Curve {
  int from = 0;  // Boxes.
  int to = 0;
  bool marked = false;
  bool arrives = true;        // Not if it goes on in the next band.
  std::vector<Point> points;  // A start, and three for each cubic piece.
};

// Stands for the other ends of edges that are too long to draw.
struct Label {
  std::string text;
  int link = kNoBox;  // The first of them.
  bool marked = false;
  Rectangle place;
};

struct PlacedBand {
  double top = 0;
  double bottom = 0;
  std::vector<int> boxes;
  std::vector<Curve> curves;
  std::vector<Label> labels;
};

struct PlacedSheet {
  double width = 0;
  double height = 0;
  std::vector<PlacedBand> bands;
};

struct Layout {
  std::vector<Rectangle> boxes;
  std::vector<PlacedSheet> sheets;
};

// Fails, naming the package, without Graphviz's dot.
Layout lay_out(const Drawing& drawing);

}  // namespace planish::view
