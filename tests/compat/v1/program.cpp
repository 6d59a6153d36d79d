// program PLUGIN DETECTOR PICTURE, in its own folder: exits with 0 if the C++ API does what it did in this version.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <planish/planish.hpp>

#define REQUIRE(condition) \
  if (!(condition)) std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::exit(1)

namespace {

using Values = std::array<float, 8 * 6 * 6>;
const planish::Shape kShape = {1, 8, 6, 6};
const planish::Options kOptions = {"device=cpu", "threads=1", "no-tune"};

planish::Buffer buffer_of(Values& values) { return {values.data(), sizeof values, PLANISH_HOST}; }

Values read_npy(const char* path) {
  Values values = {};
  std::ifstream file(path, std::ios::binary);
  file.seekg(-std::streamoff{sizeof values}, std::ios::end);
  REQUIRE(file.read(reinterpret_cast<char*>(values.data()), sizeof values));
  return values;
}

// It must give y.npy.
void run(const planish::Engine& engine) {
  Values x = read_npy("x.npy"), y = {}, copy = {};
  const Values wanted = read_npy("y.npy");
  const planish::TensorInfo input = engine.inputs().at(0);
  REQUIRE(input.name == "x" && input.dtype == PLANISH_FLOAT32 && input.shape.at(0) == -1);
  REQUIRE(engine.outputs().at(0).name == "y" && engine.get() && !engine.report().empty());

  planish::Context context(engine), queued(engine);
  const planish::Tensor tensor = {PLANISH_FLOAT32, kShape, buffer_of(x)};
  context.set_input(0, tensor);
  REQUIRE(context.get() && context.is_exact(0) && context.output(0).shape == kShape);
  context.set_output(0, buffer_of(y));
  context.run();
  for (size_t i = 0; i < y.size(); ++i) REQUIRE(std::fabs(y[i] - wanted[i]) < 1e-3F);

  queued.set_input(0, tensor);
  queued.enqueue(nullptr);
  queued.synchronize();
  queued.copy_output(0, buffer_of(copy));
  REQUIRE(copy == y);
}

void refit_and_write(const planish::Model& model) {
  REQUIRE(model.get() && model.inputs().size() == 1 && model.outputs().size() == 1);
  const planish::TensorInfo info = model.weights().at(0);
  size_t bytes = sizeof(float);
  for (const int64_t extent : info.shape) bytes *= extent;
  std::vector<char> weight(bytes);
  model.copy_weight(info.name, weight.data(), bytes);
  const planish::Tensor same = {info.dtype, info.shape, {weight.data(), bytes, PLANISH_HOST}};
  const planish::Progress progress = [](const char* stage, size_t done, size_t total) {
    REQUIRE(stage && done <= total);
  };
  const planish::Engine engine(model.with_weights({{info.name, same}}), kOptions, progress);

  std::string file;
  engine.write([&](const void* data, size_t size) { file.append(static_cast<const char*>(data), size); });
  run(planish::Engine(planish::Model::read(file.data(), file.size()), kOptions));
  try {
    engine.save("absent/net.engine");
    REQUIRE(false);
  } catch (const planish::Error& error) {
    REQUIRE(error.status == PLANISH_FAILED && std::string(error.what()).find("absent") != std::string::npos);
  }
}

void detect(const char* path, const char* picture) {
  const planish::Detector detector(planish::Model::open(path), kOptions);
  const planish::Detection best = detector.detect_file(picture).at(0);
  REQUIRE(best.score > 0.5F && best.score <= 1 && best.box[0] < best.box[2] && best.box[1] < best.box[3]);
  REQUIRE(detector.get() && best.label == detector.labels().at(best.class_id));
  REQUIRE(!best.oriented && best.keypoints.empty() && !best.mask && best.mask_box[2] == 0);
  planish::Image image = {};
  image.path = picture;
  REQUIRE(detector.detect({image, image}).at(1).at(0).label == best.label);
}

}  // namespace

int main(int argc, char** argv) {
  REQUIRE(argc == 4);
  planish::load_plugin(argv[1]);
  const planish::Engine engine(planish::Model::open("net.engine"), kOptions);
  run(engine);
  refit_and_write(engine.model());
  detect(argv[2], argv[3]);
  return 0;
}
