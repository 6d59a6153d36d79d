#include "engine/blueprint.h"

#include "engine/container.h"
#include "import/models.h"
#include "import/onnx/writer.h"
#include "support/scratch_folder.h"
#include "support/tensors.h"

namespace planish::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr const char* kOddName = "caf\xe9 \"x\"";  // Latin-1.

Blueprint blueprint_with(int64_t weight_count) {
  const Constant weights(random_tensor({DType::kFloat32, {weight_count}}, 1));
  const Constant odd(random_tensor({DType::kInt8, {77}}, 2, 100));
  const onnx::Model model = model_of(graph_of(
      {kOddName}, {node("Constant", {}, {"twin"}, {{"value", weights}}), node("Sum", {kOddName, "w", "twin"}, {"y"})},
      {"y"}, {{"odd", odd}, {"w", weights}}));
  return {.model = std::make_shared<const onnx::Model>(model),
          .options = {.precision = Precision::kFp16, .profiles = {{.opt = {{kOddName, {1, 3}}}}}},
          .targets = {{"cuda", "H100", {{"ab", "tile 64"}}, {{"cd", Bytes("\0code"s)}}}}};
}

class EngineFile : public ::testing::Test {
 protected:
  std::string saved(const Blueprint& blueprint) {
    save_blueprint(blueprint, path);
    return std::string(Bytes::map_file(path).text());
  }
  static std::string refusal(const std::string& bytes) {
    return error_of([&] { load_blueprint(Bytes(bytes), "net.engine"); });
  }
  // An engine whose model is intact, with more keys in its manifest.
  void write_with_keys(const std::string& keys) {
    std::string bytes;
    ContainerWriter file([&](auto part) { bytes.append(reinterpret_cast<const char*>(part.data()), part.size()); });
    const std::string graph = onnx::write_model(*blueprint_with(3).model);
    const Section section = file.add(std::as_bytes(std::span(graph)));
    file.finish(fmt::format(R"({{"model": {{"onnx": {{"offset": {}, "size": {}}}}}, {}}})", section.offset,
                            section.size, keys));
    write_file(path, bytes);
  }

  ScratchFolder folder;
  std::string path = folder.path() / "net.engine";
};

TEST_F(EngineFile, KeepsEverythingAndEachWeightOnce) {
  constexpr int64_t kWeights = 700'000;  // Several blocks of the checksum.
  const Blueprint original = blueprint_with(kWeights);
  const std::string bytes = saved(original);
  EXPECT_LT(bytes.size(), 4 * kWeights + 2000);
  EXPECT_EQ(bytes[4], '\xff');

  const Blueprint loaded = load_blueprint(path);
  EXPECT_TRUE(loaded.is_engine);
  EXPECT_TRUE(onnx::write_model(*loaded.model) == onnx::write_model(*original.model));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(loaded.model->graph.initializers[1].second.tensor().data()) % 64, 0);
  EXPECT_EQ(loaded.options.precision, Precision::kFp16);
  EXPECT_EQ(loaded.options.profiles.at(0).opt, original.options.profiles[0].opt);
  EXPECT_EQ(loaded.targets.at(0).name, "H100");
  EXPECT_EQ(loaded.targets[0].tactics, original.targets[0].tactics);
  EXPECT_EQ(loaded.targets[0].binaries.at("cd").text(), "\0code"s);
  EXPECT_TRUE(saved(loaded) == bytes);  // Over the file that it is read from.
}

TEST_F(EngineFile, LoadsBehindAJsonHeader) {
  const Blueprint original = blueprint_with(100);
  const Blueprint loaded = load_blueprint(Bytes("\3\0\0\0{ }"s + saved(original)), "net.engine");
  EXPECT_EQ(onnx::write_model(*loaded.model), onnx::write_model(*original.model));
}

TEST_F(EngineFile, RefusesAnyCutOrChangedByte) {
  const std::string bytes = saved(blueprint_with(100));
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 1;
    ASSERT_THAT(refusal(damaged), HasSubstr("net.engine")) << at;
    ASSERT_THAT(refusal(bytes.substr(0, at)), HasSubstr(at < 8 ? "net.engine" : "net.engine is truncated")) << at;
  }
}

TEST_F(EngineFile, TellsALaterReleaseFromDamage) {
  std::string bytes = saved(blueprint_with(3));
  bytes[8] = 2;
  EXPECT_THAT(refusal(bytes), AllOf(HasSubstr("format version 2"), HasSubstr("upgrade")));

  write_with_keys(R"("later": [1], "options": {"later": {}})");
  EXPECT_EQ(load_blueprint(path).model->graph.nodes.size(), 2);
  write_with_keys(R"("requires": ["holograms"])");
  EXPECT_THAT(error_of([&] { load_blueprint(path); }), AllOf(HasSubstr("holograms"), HasSubstr("Upgrade")));
  write_with_keys(
      R"("targets": [{"kind": "cpu", "name": "", "binaries": {"a": {"offset": 64, "size": 18446744073709551615}}}])");
  EXPECT_THAT(error_of([&] { load_blueprint(path); }), HasSubstr("outside the file"));
}

TEST_F(EngineFile, AFailedSaveLeavesTheOldOne) {
  const std::string before = saved(blueprint_with(3));
  const Constant unreadable({DType::kFloat32, {100}}, Digest::of("gone"), []() -> Tensor { fail("gone"); });
  const Blueprint broken{std::make_shared<const onnx::Model>(model_of(graph_of({}, {}, {"w"}, {{"w", unreadable}})))};
  EXPECT_EQ(error_of([&] { save_blueprint(broken, path); }), "gone");
  EXPECT_EQ(Bytes::map_file(path).text(), before);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

}  // namespace
}  // namespace planish::testing
