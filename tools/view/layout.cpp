// Graphviz is given only numbers: the sizes of boxes, and which are joined. Each band is a graph of its own.
#include "view/layout.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "base/error.h"
#include "base/text_file.h"
#include "base/thread_pool.h"
#include "view/bands.h"
#include "view/program.h"

namespace planish::view {
namespace {

constexpr double kInch = 72;
constexpr double kTitleCharacter = 8.4;  // No common font is wider, on average, at the sizes in graph.css.
constexpr double kLineCharacter = 6.65;
constexpr double kBandGap = 48;

// An edge as Graphviz knows it, by the names of its ends: "b7" is a box, "l2" a label of the band, and "i5" and "o5"
// are where an edge comes in from the band above and goes out to the one below.
using Ends = std::pair<std::string, std::string>;

struct Job {
  PlacedBand band;
  double width = 0;
  std::map<Ends, Curve> curves;
  std::map<std::string, Point> centres;
  std::vector<int> inward;
  std::string statements;
};

Rectangle size_of(const Box& box) {
  double width = kTitleCharacter * character_count(abridged(box.title));
  for (const std::string& line : box.lines) width = std::max(width, kLineCharacter * character_count(abridged(line)));
  return {{}, std::ceil(width) + 2 * kPadding, kTitleHeight + kLineHeight * static_cast<double>(box.lines.size()) + 4};
}

std::string box_name(int box) { return fmt::format("b{}", box); }

void add_node(Job& job, const std::string& name, const Rectangle& size) {
  job.statements += fmt::format("{}[width={:.3f},height={:.3f}]\n", name, size.width / kInch, size.height / kInch);
}

void add_edge(Job& job, const Ends& ends, const Edge& edge, bool arrives = true) {
  job.statements += fmt::format("{}->{}\n", ends.first, ends.second);
  job.curves[ends] = {edge.from, edge.to, edge.marked, arrives};
}

void add_label(Job& job, const std::vector<const Edge*>& edges, bool above) {
  const auto marked = std::ranges::find_if(edges, &Edge::marked);
  const Edge& edge = marked == edges.end() ? *edges[0] : **marked;
  const std::string text = !above ? fmt::format("↓ {} far reader{}", edges.size(), edges.size() > 1 ? "s" : "")
                           : edges.size() == 1 ? abridged("↑ " + edge.tensor)
                                               : fmt::format("↑ {} far tensors", edges.size());
  const Rectangle size{{}, std::ceil(kLineCharacter * character_count(text)) + 2 * kPadding, kLineHeight + 6};
  const std::string name = fmt::format("l{}", job.band.labels.size());
  job.band.labels.push_back({text, above ? edge.from : edge.to, edge.marked, size});
  add_node(job, name, size);
  add_edge(job, above ? Ends(name, box_name(edge.to)) : Ends(box_name(edge.from), name), edge);
}

std::vector<Job> jobs_for(const Sheet& sheet, const std::vector<Rectangle>& sizes) {
  const auto [bands, far] = cut_into_bands(sheet);
  std::map<int, std::vector<const Edge*>> far_in, far_out;  // By box.
  for (const int edge : far) {
    far_in[sheet.edges[edge].to].push_back(&sheet.edges[edge]);
    far_out[sheet.edges[edge].from].push_back(&sheet.edges[edge]);
  }
  std::vector<Job> jobs(bands.size());
  for (size_t i = 0; i < bands.size(); ++i) {
    Job& job = jobs[i];
    job.band.boxes = bands[i].boxes;
    for (const int box : job.band.boxes) add_node(job, box_name(box), sizes[box]);
    if (i > 0) job.inward = bands[i - 1].onward;
    for (const int edge : job.inward) {
      job.statements += fmt::format("subgraph above{{rank=source;i{}}}\n", edge);
      add_edge(job, {fmt::format("i{}", edge), box_name(sheet.edges[edge].to)}, sheet.edges[edge]);
    }
    for (const int edge : bands[i].inner)
      add_edge(job, {box_name(sheet.edges[edge].from), box_name(sheet.edges[edge].to)}, sheet.edges[edge]);
    for (const int edge : bands[i].onward) {
      job.statements += fmt::format("subgraph below{{rank=sink;o{}}}\n", edge);
      add_edge(job, {box_name(sheet.edges[edge].from), fmt::format("o{}", edge)}, sheet.edges[edge], false);
    }
    for (const int box : job.band.boxes) {
      if (far_in.contains(box)) add_label(job, far_in[box], true);
      if (far_out.contains(box)) add_label(job, far_out[box], false);
    }
  }
  return jobs;
}

// Reads one graph of Graphviz's "plain" format, in which y rises and the unit is an inch.
void read_plain(std::span<const std::string_view>& lines, Job& job) {
  for (; !lines.empty() && lines[0] != "stop"; lines = lines.subspan(1)) {
    const std::vector<std::string_view> words = split(lines[0], " ");
    const auto pixels = [&](size_t at) { return kInch * parse_number(words.at(at)).value(); };
    const auto point = [&](size_t at) { return Point{pixels(at), job.band.bottom - pixels(at + 1)}; };
    if (words.at(0) == "graph") {
      job.width = pixels(2);
      job.band.bottom = pixels(3);
    }
    if (words[0] == "node") job.centres[std::string(words.at(1))] = point(2);
    if (words[0] != "edge") continue;
    std::vector<Point>& points = job.curves.at(Ends(words.at(1), words.at(2))).points;
    for (size_t i = 0; i < std::stoul(std::string(words.at(3))); ++i) points.push_back(point(4 + 2 * i));
  }
  if (lines.empty()) fail("Graphviz's dot did not lay out the whole graph");
  lines = lines.subspan(1);
  for (auto& [ends, curve] : job.curves) {
    const Point from = job.centres.at(ends.first), to = job.centres.at(ends.second);
    if (curve.points.empty()) curve.points = {from, from, to, to};  // Graphviz gives up on a few.
  }
}

void run_graphviz(std::span<Job* const> jobs) {
  constexpr std::string_view kSettings =
      R"(ranksep=.33 nodesep=.28 nslimit=3 node[shape=box,fixedsize=true,label="",width=.02,height=.02] )"
      "edge[arrowhead=none]";
  std::string graphs;
  for (const Job* job : jobs) graphs += fmt::format("digraph{{{}\n{}}}\n", kSettings, job->statements);
  const std::string plain = run_program({"dot", "-Tplain"}, graphs, "graphviz");
  const std::vector<std::string_view> all_lines = split(plain, "\n");
  std::span lines(all_lines);
  for (Job* job : jobs) read_plain(lines, *job);
}

// Each band goes under the one before, where the edges between them are straightest. None passes the sides of the
// widest, or a long graph would drift out of sight.
std::vector<Point> offsets_of(std::span<const Job> jobs, double widest) {
  std::vector<Point> offsets = {{(widest - jobs[0].width) / 2, 0}};
  for (size_t i = 1; i < jobs.size(); ++i) {
    double x = offsets.back().x;
    for (const int edge : jobs[i].inward)
      x += (jobs[i - 1].centres.at(fmt::format("o{}", edge)).x - jobs[i].centres.at(fmt::format("i{}", edge)).x) /
           static_cast<double>(jobs[i].inward.size());
    offsets.push_back(
        {std::clamp(x, 0.0, widest - jobs[i].width), offsets.back().y + jobs[i - 1].band.bottom + kBandGap});
  }
  return offsets;
}

PlacedSheet stack(std::span<Job> jobs, std::vector<Rectangle>& boxes) {
  PlacedSheet sheet{std::ranges::max_element(jobs, {}, &Job::width)->width};
  const std::vector<Point> offsets = offsets_of(jobs, sheet.width);
  for (size_t i = 0; i < jobs.size(); ++i) {
    Job& job = jobs[i];
    const auto move = [&](Point& point) { point = {point.x + offsets[i].x, point.y + offsets[i].y}; };
    const auto place = [&](Rectangle& rectangle, const std::string& name) {
      rectangle.corner = {job.centres.at(name).x - rectangle.width / 2, job.centres.at(name).y - rectangle.height / 2};
    };
    for (auto& [name, centre] : job.centres) move(centre);
    for (const int box : job.band.boxes) place(boxes[box], box_name(box));
    for (size_t k = 0; k < job.band.labels.size(); ++k) place(job.band.labels[k].place, fmt::format("l{}", k));
    for (auto& [ends, curve] : job.curves) {
      std::ranges::for_each(curve.points, move);
      if (ends.second[0] == 'o') curve.points.back() = job.centres.at(ends.second);
      if (ends.first[0] == 'i') {
        const Point from = jobs[i - 1].centres.at("o" + ends.first.substr(1)), to = curve.points[0];
        curve.points.insert(curve.points.begin(), {from, {from.x, to.y}, {to.x, from.y}});
      }
      job.band.curves.push_back(std::move(curve));
    }
    job.band.top = offsets[i].y - kBandGap;
    sheet.height = job.band.bottom += offsets[i].y;
    sheet.bands.push_back(std::move(job.band));
  }
  return sheet;
}

}  // namespace

Layout lay_out(const Drawing& drawing) {
  Layout layout;
  for (const Box& box : drawing.boxes) layout.boxes.push_back(size_of(box));
  std::vector<std::vector<Job>> jobs;
  for (const Sheet& sheet : drawing.sheets) jobs.push_back(jobs_for(sheet, layout.boxes));
  std::vector<Job*> all;
  for (std::vector<Job>& of_sheet : jobs)
    for (Job& job : of_sheet) all.push_back(&job);
  const int shares = std::min(available_cores(), static_cast<int>(all.size()));
  ThreadPool(shares).for_each(shares, [&](int64_t share, int) {
    std::vector<Job*> chosen;
    for (size_t i = share; i < all.size(); i += shares) chosen.push_back(all[i]);
    run_graphviz(chosen);
  });
  for (std::vector<Job>& of_sheet : jobs) layout.sheets.push_back(stack(of_sheet, layout.boxes));
  return layout;
}

}  // namespace planish::view
