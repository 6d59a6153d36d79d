#include "vision/recipe.h"

#include <algorithm>

#include "base/log.h"
#include "base/python_literal.h"
#include "base/text_file.h"
#include "vision/heads.h"

namespace planish::vision {
namespace {

constexpr Sides kUsualFrames = {1920, 1080};
constexpr int64_t kUnknownClasses = 1000;

bool is_nv12(PixelFormat format) { return Letterbox{format}.is_nv12(); }

// `scaled`: the network wants the family's values, and not bytes.
void apply(Preprocessing usual, bool scaled, onnx::Front& front) {
  using Range = Preprocessing::Range;
  front.framing.fit = usual.fit;
  front.pad = 114;
  if (usual.bgr && front.colour == onnx::Colour::kRgb) front.colour = onnx::Colour::kBgr;
  if (!scaled || usual.range == Range::kBytes) return;
  front.scale.fill(1.0F / 255);
  if (usual.range != Range::kImageNet) return;
  front.mean = {123.675F, 116.28F, 103.53F};
  front.scale = {1 / 58.395F, 1 / 57.12F, 1 / 57.375F};
}

void apply(const DetectOptions& options, onnx::Front& front) {
  const bool gray = front.colour == onnx::Colour::kGray;
  if (options.colour && gray != (options.colour == onnx::Colour::kGray))
    fail("the model's input \"{}\" has {}, which does not suit that colour order", front.image,
         gray ? "one channel" : "three channels");
  front.colour = options.colour.value_or(front.colour);
  front.framing.fit = options.fit.value_or(front.framing.fit);
  front.pad = options.pad.value_or(front.pad);
  for (size_t c = 0; c < 3; ++c) {
    if (!options.mean.empty()) front.mean[c] = options.mean[c % options.mean.size()];
    if (!options.scale.empty()) front.scale[c] = options.scale[c % options.scale.size()];
  }
}

void require_room_for_values(const onnx::Front& front) {
  if (is_float(front.dtype) || (front.mean == onnx::Front().mean && front.scale == onnx::Front().scale)) return;
  const auto listed = [](const std::array<float, 3>& x) { return fmt::format("{},{},{}", x[0], x[1], x[2]); };
  fail(
      "the input \"{}\" is uint8, which cannot hold the normalised pixels that the network is to get. If it was a "
      "float before --input-type, leave that out, or add --input-mean {} --input-scale {}",
      front.image, listed(front.mean), listed(front.scale));
}

// A name comes before a number.
void set_by_class(const std::map<std::string, float>& given, const Names& names, std::vector<float>& thresholds) {
  for (const auto& [key, threshold] : given) {
    auto number = static_cast<double>(std::ranges::find(names, key) - names.begin());
    const auto classes = static_cast<double>(names.size());
    if (number == classes) number = parse_number(key).value_or(-1);
    if (number < 0 || number >= classes || number != static_cast<int>(number))
      fail("there is a threshold for the class \"{}\", but the model has no class of that name or number", key);
    thresholds.resize(std::max(thresholds.size(), static_cast<size_t>(number) + 1), onnx::Tail::kUsual);
    thresholds[static_cast<size_t>(number)] = threshold;
  }
}

// A threshold for all classes replaces weaker ones for single classes.
void apply(const DetectOptions& options, const Names& names, onnx::Tail& tail) {
  if (options.confidence) tail.class_confidence.clear();
  if (options.iou) tail.class_iou.clear();
  set_by_class(options.class_confidence, names, tail.class_confidence);
  set_by_class(options.class_iou, names, tail.class_iou);
  tail.confidence = options.confidence.value_or(tail.confidence);
  tail.iou = options.iou.value_or(tail.iou);
  tail.max_detections = options.max_detections.value_or(tail.max_detections);
  tail.max_candidates = options.max_candidates.value_or(tail.max_candidates);
  tail.every_class = tail.every_class || options.every_class;
  tail.agnostic = tail.agnostic || options.agnostic;
  if (!options.anchors.empty()) tail.anchors = options.anchors;
}

void require_anchors(const HeadEvidence& evidence, const onnx::Tail& tail, size_t given) {
  int64_t anchors = 0;
  for (const HeadEvidence::Output& level : evidence.outputs)
    if (level.shape.size() == 5 && std::ranges::count(tail.sources, level.name) > 0) anchors += level.shape[1];
  if (anchors > 0 && static_cast<int64_t>(given) != 2 * anchors)
    fail(
        "the model gives raw levels, and does not hold their {} anchors, which training may have changed. Give their "
        "widths and heights as --anchors 12,16,19,36,..., or the stock ones as --anchors yolov7, yolov7-tiny or "
        "yolov5; "
        "or export it with --grid",
        anchors);
}

onnx::Tail find_tail(Recipe& recipe, const DetectOptions& options, const DetectOptions& own) {
  HeadEvidence evidence = evidence_of(recipe.network, recipe.input);
  evidence.named_classes = std::ssize(own.names);
  evidence.task = options.task ? options.task : !options.keypoints.empty() ? Task::kPose : own.task;
  evidence.keypoints = options.keypoints.empty() ? own.keypoints : options.keypoints;
  recipe.has_segments = evidence.has_segments;
  onnx::Tail tail = read_head(evidence, options.head.empty() ? own.head : options.head);
  tail.channels_last = recipe.input.front.channels_last;
  require_anchors(evidence, tail, options.anchors.size());
  return tail;
}

// TensorFlow counts its classes from 1.
Names settle_names(const Recipe& recipe, Names names) {
  const onnx::Tail& tail = recipe.tail;
  const bool from_one = tail.head == "ssd";
  if (tail.classes > 0) {
    if (names.empty()) return default_names(tail.classes);
    if (std::ssize(names) == tail.classes) return names;
    fail("there are {} class names, but the model's outputs, read as {}, have {} classes", names.size(), tail.head,
         tail.classes);
  }
  if (!names.empty() && !from_one) return names;
  // It suppresses each class by itself, unless there is one NMS for them all.
  const int64_t classes = from_one ? count_nodes(recipe.network.graph, "NonMaxSuppression")
                                   : classes_chosen_among(recipe.network, recipe.input);
  if (names.empty()) return default_names(classes > 1 ? classes + (from_one ? 1 : 0) : kUnknownClasses);
  if (std::ssize(names) == classes) names.insert(names.begin(), "0");
  return names;
}

// The front that the model had keeps its sizes, and the batch of its profile.
void restore_front(Recipe& recipe, const onnx::Front& front, const Profile& profile, const DetectOptions& options) {
  const Shape frames = profile.opt.empty() ? Shape() : profile.opt.begin()->second;
  const bool nv12 = is_nv12(front.format);
  recipe.had_frames =
      frames.size() < 3
          ? kUsualFrames
          : Sides{static_cast<int>(std::clamp<int64_t>(frames[2], 1, kMaxFrameSide)),
                  static_cast<int>(std::clamp<int64_t>(nv12 ? frames[1] / 3 * 2 : frames[1], 1, kMaxFrameSide))};
  const Profile network{.opt = {{front.image, front.image_shape(frames.empty() ? 1 : frames[0], front.framing.limit)}}};
  recipe.input = image_input_of(recipe.network, network, options, 0);
  const Sides limit = recipe.input.front.framing.limit;
  recipe.input.front = front;
  if (limit != front.framing.limit)
    recipe.input.front.framing = {front.framing.fit, limit, {1, 1}, front.framing.stride};
}

}  // namespace

Recipe::Recipe(const Blueprint& blueprint, const DetectOptions& options)
    : network(*blueprint.model), profiles(blueprint.options.profiles) {
  const std::optional<onnx::Tail> built_tail = onnx::take_tail(network);
  const std::optional<onnx::Front> built_front = onnx::take_front(network);
  const DetectOptions own = options_in(network.metadata);
  if (const std::optional<std::string> mask = fill_pixel_mask(network))
    for (Profile& each : profiles)
      for (auto* shapes : {&each.min, &each.opt, &each.max}) shapes->erase(*mask);
  const Profile profile = profiles.empty() ? Profile() : profiles.front();
  had_tail = built_tail.has_value();
  if (had_tail && !options.head.empty() && options.head != built_tail->head)
    fail("this engine was built for --head {}; build it again from the model", built_tail->head);

  const auto read_input = [&](int usual_size) { input = image_input_of(network, profile, options, usual_size); };
  bool full_frame = options.full_frame;
  if (built_front) {
    restore_front(*this, *built_front, profile, options);
  } else {
    const int size = options.head == "classifier" ? head_named(options.head).preprocessing.size : Preprocessing().size;
    read_input(size);
    if (input.front.framing.least != input.front.framing.limit) {
      // Few exports state their stride, and some that leave their sides open have grids for just one size.
      const std::optional<int> stride = working_stride(network, input);
      if (stride > input.front.framing.stride) {
        network.metadata["stride"] = std::to_string(*stride);
        read_input(size);
      }
      full_frame = full_frame || !stride;
    }
  }
  tail = built_tail ? *built_tail : find_tail(*this, options, own);
  const bool given = !options.names.empty() || options.names_file.empty();
  const Names listed = given ? options.names : load_names(options.names_file);
  names = settle_names(*this, listed.empty() ? own.names : listed);
  if (!had_tail) apply(own, names, tail);
  apply(options, names, tail);

  onnx::Front& front = input.front;
  if (!built_front) {
    Preprocessing usual = head_named(tail.head).preprocessing;
    if (own.task == Task::kClassify) usual.range = Preprocessing::Range::kUnit;  // As ultralytics has it.
    if (usual.fit == Fit::kNone && (options.size > 0 || options.fit || own.fit)) usual = {Fit::kStretch, usual.range};
    read_input(usual.size);
    apply(usual, is_float(front.dtype) || network.metadata.contains("planish.cast_from"), front);
    apply(own, front);
  }
  apply(options, front);
  require_room_for_values(front);
  Framing& framing = front.framing;
  if (framing.fit == Fit::kStretch || framing.fit == Fit::kCrop || (full_frame && framing.fit != Fit::kNone))
    framing.least = framing.limit;
  if (options.size > 0 && framing.limit != Sides{options.size, options.size})
    notice(fmt::format("the model does not take a size of {}; pictures are fitted into {}x{} pixels", options.size,
                       framing.limit.width, framing.limit.height));
}

Task Recipe::task() const {
  if (tail.head == "classifier") return Task::kClassify;
  if (tail.masks) return Task::kSegment;
  if (tail.oriented) return Task::kOriented;
  return tail.point_size > 0 ? Task::kPose : Task::kDetect;
}

void add_pipeline(Blueprint& blueprint, const DetectOptions& options, const FrameOptions& frames) {
  Recipe recipe(blueprint, options);
  onnx::Model& model = recipe.network;
  onnx::Front& front = recipe.input.front;
  std::vector<Profile>& profiles = blueprint.options.profiles = recipe.profiles;
  const int64_t batch = recipe.input.batch;
  if (frames.format || recipe.had_frames) {
    front.format = frames.format.value_or(front.format);
    const Sides size = frames.size.value_or(recipe.had_frames.value_or(kUsualFrames));
    const bool nv12 = is_nv12(front.format);
    if (nv12 && (size.width | size.height) % 2 != 0) fail("an NV12 frame has an even width and height");
    const onnx::ValueInfo image = *std::ranges::find(model.graph.inputs, front.image, &onnx::ValueInfo::name);
    std::vector<onnx::Dimension> axes = {
        {image.shape ? image.shape->front().extent : -1, "batch"}, {-1, nv12 ? "rows" : "height"}, {-1, "width"}};
    Shape shape = {batch, nv12 ? size.height / 2 * 3 : size.height, size.width};
    if (!nv12) axes.push_back({shape.emplace_back(3)});
    onnx::add_front(model, front, {{"frames", DType::kUint8, axes}});
    profiles = {{.opt = {{model.graph.inputs[0].name, shape}}}};
  } else {
    store_preprocessing(options, model.metadata);
    if (options.size > 0 || options.batch > 0) {
      profiles.resize(std::max<size_t>(profiles.size(), 1));
      profiles[0].opt[front.image] = front.image_shape(batch, recipe.input.usual_frame());
    }
  }
  onnx::add_tail(model, recipe.tail, front.image);
  model.metadata["names"] =
      python_list_literal(std::vector<std::string_view>(recipe.names.begin(), recipe.names.end()));
  blueprint.model = std::make_shared<const onnx::Model>(std::move(model));
}

}  // namespace planish::vision
