// What is drawn, before it has a place or a format. All text is as the model has it; the formats escape it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace planish::view {

inline constexpr int kNoBox = -1;
inline constexpr int kLongestLine = 36;  // In a box, in characters.

struct Row {
  std::string key;
  std::string value;
  int link = kNoBox;  // The box that a click leads to.
};

struct Section {
  std::string title;
  std::vector<Row> rows;
};

// What kind of thing a box is, which gives it its colour.
enum class Family { kTensor, kMatrix, kActivation, kNorm, kPool, kLayout, kControl, kQuantize, kOther, kFree };
// Its part in a failure, the least first.
enum class Mark { kNone, kPath, kCause, kFailed };

struct Box {
  std::string title;
  std::string name;
  std::vector<std::string> lines;  // Under the title.
  Family family = Family::kOther;
  Mark mark = Mark::kNone;
  double heat = -1;                // From 0 to 1, for a box that has a time.
  std::vector<Section> details;    // Shown once it is selected.
  std::vector<std::string> terms;  // What a search finds it by, besides its title and name.
};

struct Edge {
  int from = 0;
  int to = 0;
  std::string tensor;
  bool marked = false;
};

// One graph. Its boxes come in the order in which they run.
struct Sheet {
  std::string title;
  int owner = kNoBox;  // Of a subgraph: a box of an earlier sheet.
  int begin = 0;       // Its boxes.
  int end = 0;
  std::vector<Edge> edges;  // No two have the same ends.

  void connect(int from, int to, std::string_view tensor);  // All the edges into a box, one after another.
};

struct Drawing {
  std::string title;
  std::string problem;
  std::vector<Section> overview;
  std::vector<Box> boxes;
  std::vector<Sheet> sheets;

  int add(Box box);
  // The first sheet and those inside it, for formats that cannot turn pages.
  void keep_first_graph();
};

struct Colours {
  std::string fill;
  std::string line;
  std::string ink;  // Of the title.
};

Family family_of(std::string_view op);  // An ONNX op, or a Darknet layer's type.
Colours colours_of(const Box& box);

// Valid UTF-8 that XML allows, with visible stand-ins for whatever else there was. Line ends stay.
std::string printable(std::string_view text);
// The same on one line and short enough for a box, keeping both ends.
std::string abridged(std::string_view text);
int character_count(std::string_view text);

}  // namespace planish::view
