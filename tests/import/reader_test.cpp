#include "import/onnx/reader.h"

#include "import/models.h"
#include "import/onnx/lower.h"
#include "import/onnx/writer.h"
#include "support/scratch_folder.h"
#include "support/tensors.h"

namespace planish::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

onnx::Model read(const std::string& bytes, const std::string& name = "net.onnx") {
  return onnx::read_model(Bytes(bytes), name);
}

onnx::Model dense_model() {
  return model_of(graph_of({"x"}, {node("MatMul", {"x", "w"}, {"y"})}, {"y"},
                           {{"w", Constant(random_tensor({DType::kFloat32, {10, 10}}, 1))}}));
}

onnx::Model varied_model() {
  const onnx::Attribute branch = subgraph(graph_of({}, {node("Neg", {"x"}, {"t"})}, {"t"}));
  onnx::Model model = model_of(graph_of(
      {"x"},
      {node("If", {"c"}, {"a"}, {{"then_branch", branch}, {"else_branch", branch}}),
       node("Conv", {"a", "w", ""}, {"b"}, {{"pads", Shape{1, 1}}, {"group", int64_t{1}}, {"auto_pad", "NOTSET"s}}),
       node("Slice", {"b", "s", "e"}, {"d"}),
       node("Elu", {"d"}, {"y"},
            {{"alpha", 0.5F}, {"none", Shape()}, {"f", std::vector{1.5F}}, {"s", Names{"", "b"}}, {"t", ints({7})}})},
      {"y"}, {{"c", ints({1})}, {"s", ints({0})}, {"e", ints({1})}, {"w", Constant(floats({1, 1, 3}, {1, 2, 3}))}}));
  model.graph.inputs[0].shape = {{-1, "batch"}, {1}, {}};
  model.metadata["names"] = "{0: 'cat'}";
  return model;
}

TEST(Reader, ReadsWhatTheWriterWrote) {
  const std::string bytes = onnx::write_model(varied_model());
  const onnx::Model model = read(bytes);
  EXPECT_EQ(onnx::write_model(model), bytes);
  EXPECT_EQ(model.metadata.at("names"), "{0: 'cat'}");
  ASSERT_EQ(model.graph.inputs[0].shape->size(), 3);
  EXPECT_EQ(model.graph.inputs[0].shape->at(0).symbol, "batch");
  EXPECT_EQ(model.graph.nodes[3].attributes.size(), 5);
  EXPECT_THAT(subgraphs_of(model.graph.nodes[0])[0]->captures, ElementsAre("x"));
  EXPECT_THAT(onnx::interpret(model, std::array{floats({1, 1, 2}, {-1, -10})})[0].doubles(), ElementsAre(32, 21));
}

TEST(Reader, SortsByWhatSubgraphsReadToo) {
  const onnx::Attribute branch = subgraph(graph_of({}, {}, {"late"}));
  const onnx::Model model = read(onnx::write_model(model_of(
      graph_of({"x"}, {node("If", {"x"}, {"y"}, {{"then_branch", branch}}), node("Neg", {"x"}, {"late"})}, {"y"}))));
  EXPECT_EQ(model.graph.nodes[0].op_type, "Neg");
}

TEST(Reader, RefusesBrokenGraphs) {
  const auto error = [](std::vector<onnx::Node> nodes) {
    return error_of([&] { read(onnx::write_model(model_of(graph_of({"x"}, nodes, {"y"})))); });
  };
  EXPECT_THAT(error({node("Neg", {"y"}, {"y"})}), AllOf(HasSubstr("net.onnx"), HasSubstr("cycle")));
  EXPECT_THAT(error({node("Neg", {"ghost"}, {"y"})}), AllOf(HasSubstr("Neg_y"), HasSubstr("\"ghost\"")));
  EXPECT_THAT(error({node("Neg", {"x"}, {"z"})}), HasSubstr("returns \"y\""));
  EXPECT_THAT(error({node("Neg", {"x"}, {"y"}), node("Abs", {"x"}, {"y"})}), HasSubstr("two sources"));
}

TEST(Reader, SaysWhatAnotherKindOfFileIs) {
  const std::pair<std::string, std::string> files[] = {
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"\n<!DOCTYPE html>\n<html>", "web page"},
      {"PK\3\4\0\0best/data.pkl"s, "torch.onnx.export"},
      {"\x80\2\x8a\n", "torch.onnx.export"},
      {"\n\x1a\n\1x\x12\x0bPlaceholder", "--graphdef"},
      {"ftrt\0\0\0\0"s, "TensorRT engine"},
      {"\2\0\0\0{}ftrt\0\0"s, "TensorRT engine"},
      {"\x1c\0\0\0TFL3"s, "--tflite"},
      {"\x89HDF\r\n", "--keras"},
      {"\x40\0\0\0\0\0\0\0{\"w\":"s, "safetensors"},
      {onnx::write_model(dense_model()).substr(0, 200), "truncated"},
  };
  for (const auto& file : files)
    EXPECT_THAT(error_of([&] { read(file.first); }), AllOf(HasSubstr("net.onnx"), HasSubstr(file.second)));

  const ScratchFolder folder;
  write_file(folder.path() / "saved_model.pb", "\x08\1\x12\2\n\0"s);
  for (const fs::path& path : {folder.path(), folder.path() / "saved_model.pb"})
    EXPECT_THAT(error_of([&] { onnx::read_model(path); }), HasSubstr("--saved-model"));
}

TEST(Reader, FindsExternalDataOnlyInTheFolderOfTheModel) {
  const ScratchFolder scratch;
  const fs::path folder = scratch.path() / "model";
  fs::create_directories(folder / "data");
  const onnx::Model model = dense_model();
  const Tensor weights = model.graph.initializers[0].second.tensor();
  const std::string contents = "pad" + std::string(reinterpret_cast<const char*>(weights.data()), weights.bytes());
  for (const fs::path& file : {folder / "data/w.bin", scratch.path() / "w.bin"}) write_file(file, contents);
  fs::create_symlink("../w.bin", folder / "link.bin");
  const auto load = [&](const std::string& location) {
    const auto place = [&](const Constant&) { return onnx::ExternalPlace{location, 3}; };
    write_file(folder / "net.onnx", onnx::write_model(model, place));
    return onnx::read_model(folder / "net.onnx").graph.initializers[0].second.tensor().doubles();
  };
  EXPECT_EQ(load("data/w.bin"), weights.doubles());
  for (const std::string& location :
       {"../w.bin"s, "data/../../w.bin"s, "link.bin"s, (scratch.path() / "w.bin").string()})
    EXPECT_THAT(error_of([&] { load(location); }), HasSubstr("outside the model's folder"));

  // A download cache links both files into one other folder.
  write_file(scratch.path() / "blob", onnx::write_model(model, [](const Constant&) {
               return onnx::ExternalPlace{"link.bin", 3};
             }));
  fs::create_symlink("../blob", folder / "cached.onnx");
  EXPECT_EQ(onnx::read_model(folder / "cached.onnx").graph.initializers[0].second.tensor().doubles(),
            weights.doubles());
}

// Only an Error may come of it: never a signal, an assertion or another exception.
TEST(Reader, SurvivesAnyCutOrChangedByte) {
  const std::string bytes = onnx::write_model(varied_model());
  const Tensor x = floats({1, 1, 2}, {1, 2});
  size_t refused = 0;
  const auto attempt = [&](const std::string& damaged) {
    refused += error_of([&] {
                 const onnx::Model model = read(damaged);
                 onnx::lower(model, std::vector(model.graph.inputs.size(), onnx::InputSpec{x.type()}));
               }) != "(no error)";
  };
  for (size_t at = 0; at < bytes.size(); ++at) {
    attempt(bytes.substr(0, at));
    for (const int change : {1, 2, 8, 0x40, 0x80, 0xff}) {
      std::string damaged = bytes;
      damaged[at] = static_cast<char>(damaged[at] ^ change);
      attempt(damaged);
    }
  }
  EXPECT_GT(refused, bytes.size());
}

}  // namespace
}  // namespace planish::testing
