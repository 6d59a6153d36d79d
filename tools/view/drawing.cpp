#include "view/drawing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/text_file.h"

namespace planish::view {
namespace {

// An op belongs to the first family that has a part of its name; "=" asks for the whole name.
constexpr std::pair<Family, std::string_view> kFamilyWords[] = {
    {Family::kMatrix, "conv connected gemm matmul einsum attention lstm gru rnn"},
    {Family::kQuantize, "quantize cast"},
    {Family::kNorm, "norm lrn"},
    {Family::kActivation, "elu sigmoid tanh soft swish mish =clip =erf activation"},
    {Family::kPool, "pool reduce argm topk resize upsample"},
    {Family::kControl, "=if =loop =scan nms suppression nonzero yolo region"},
    {Family::kLayout,
     "shape transpose concat split slice squeeze flatten gather scatter expand tile pad space route reorg"},
};

// By Family.
constexpr std::array<std::array<const char*, 3>, 10> kFamilyColours = {{
    {"#e8ecf2", "#64748b", "#1e293b"},
    {"#e3edff", "#5b8def", "#173f8f"},
    {"#fdf0dc", "#e0a23c", "#7c4a03"},
    {"#ddf5ee", "#3bb394", "#0b5c49"},
    {"#e6f5dc", "#72b04a", "#2f5c12"},
    {"#f0e9fd", "#a084e0", "#4f2d99"},
    {"#fbe6f3", "#d878b4", "#861d5e"},
    {"#dff3f9", "#4aaccb", "#0c556d"},
    {"#ffffff", "#94a3b8", "#1e293b"},
    {"#f8fafc", "#c3ccd8", "#7a8799"},
}};

std::string heat_colour(double heat) {
  constexpr double kStops[3][3] = {{255, 251, 235}, {253, 205, 110}, {247, 118, 82}};
  const int low = heat < 0.5 ? 0 : 1;
  std::string text = "#";
  for (int channel = 0; channel < 3; ++channel)
    text +=
        fmt::format("{:02x}", std::lround(std::lerp(kStops[low][channel], kStops[low + 1][channel], 2 * heat - low)));
  return text;
}

bool continues(char byte) { return (byte & 0xc0) == 0x80; }

// Of the character of several bytes that `text` starts with; 0 if there is none, or XML forbids it.
size_t sequence_length(std::string_view text) {
  constexpr char32_t kLeast[] = {0x80, 0x800, 0x10000};
  const size_t length = std::countl_one(static_cast<unsigned char>(text[0]));
  if (length < 2 || length > std::min<size_t>(4, text.size())) return 0;
  char32_t code = text[0] & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!continues(byte)) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  const bool forbidden = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return code < kLeast[length - 2] || forbidden ? 0 : length;
}

}  // namespace

void Sheet::connect(int from, int to, std::string_view tensor) {
  for (auto edge = edges.rbegin(); edge != edges.rend() && edge->to == to; ++edge)
    if (edge->from == from) return;
  edges.push_back({from, to, std::string(tensor)});
}

int Drawing::add(Box box) {
  boxes.push_back(std::move(box));
  return static_cast<int>(boxes.size()) - 1;
}

void Drawing::keep_first_graph() {
  if (sheets.empty()) return;
  sheets.erase(std::ranges::find(sheets.begin() + 1, sheets.end(), kNoBox, &Sheet::owner), sheets.end());
}

Family family_of(std::string_view op) {
  const std::string name = lower_case(op);
  for (const auto& [family, words] : kFamilyWords)
    for (const std::string_view word : split(words, " "))
      if (word[0] == '=' ? name == word.substr(1) : name.find(word) != std::string::npos) return family;
  return Family::kOther;
}

Colours colours_of(const Box& box) {
  if (box.mark == Mark::kFailed) return {"#fecaca", "#dc2626", "#7f1d1d"};
  if (box.mark == Mark::kCause) return {"#fde68a", "#dc2626", "#78350f"};
  if (box.heat >= 0) return {heat_colour(box.heat), "#c9853d", "#4a2106"};
  const auto [fill, line, ink] = kFamilyColours.at(static_cast<size_t>(box.family));
  return {fill, box.mark == Mark::kPath ? "#dc2626" : line, ink};
}

std::string printable(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte >= ' ' && byte < 0x80; }))
    return std::string(text);
  std::string result;
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const size_t length = byte < 0x80 ? 1 : sequence_length(text);
    if (length == 0)
      result += "\ufffd";
    else if (byte < ' ' && byte != '\n')
      result += {'\xe2', '\x90', static_cast<char>(0x80 + byte)};  // U+2400 and on picture the control characters.
    else
      result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string abridged(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  std::vector<size_t> starts;
  for (size_t i = 0; i < line.size(); ++i)
    if (!continues(line[i])) starts.push_back(i);
  if (starts.size() <= kLongestLine) return line;
  constexpr int kHead = kLongestLine / 3;
  return line.substr(0, starts[kHead]) + "…" + line.substr(starts.end()[kHead + 1 - kLongestLine]);
}

int character_count(std::string_view text) {
  return static_cast<int>(text.size() - std::ranges::count_if(text, continues));
}

}  // namespace planish::view
