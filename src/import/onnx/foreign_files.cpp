#include "import/onnx/foreign_files.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace planish::onnx {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kPyTorch =
    "is a PyTorch checkpoint, not an ONNX model. Export it with one of:\n"
    "  yolo export model=FILE.pt format=onnx                     (ultralytics)\n"
    "  python export.py --weights FILE.pt                        (YOLOv7; for YOLOv5, add --include onnx)\n"
    "  torch.onnx.export(model, example_inputs, \"model.onnx\")    (any other)";
constexpr std::string_view kKeras =
    "is a Keras model, not an ONNX model. Convert it with:\n"
    "  python -m tf2onnx.convert --keras FILE --output model.onnx";

// What follows the length and the JSON object that ultralytics, for one, puts in front.
std::string_view past_json_header(std::string_view contents) {
  uint32_t length = 0;
  if (contents.size() < 5 || contents[4] != '{') return contents;
  std::memcpy(&length, contents.data(), sizeof length);
  return length < contents.size() - 4 ? contents.substr(4 + length) : contents;
}

bool is_text(std::string_view head) {
  return std::all_of(head.begin(), head.end(),
                     [](unsigned char c) { return c >= ' ' || c == '\n' || c == '\r' || c == '\t'; });
}

}  // namespace

std::optional<std::string_view> describe_foreign_file(std::string_view contents, std::string_view name) {
  const std::string_view head = contents.substr(0, 1024);
  const auto has = [&](std::string_view text) { return head.find(text) != std::string_view::npos; };
  const auto has_at = [&](size_t offset, std::string_view text) { return head.find(text) == offset; };

  if (contents.empty()) return "is empty: download or export it again";
  if (head.starts_with("version https://git-lfs"))
    return "is a Git LFS pointer, not the model itself: run `git lfs pull` in its repository";
  if (is_text(head) && (has("<html") || has("<HTML") || has("<!DOCTYPE") || has("<!doctype")))
    return "is a web page, not an ONNX model: the download gave a sign-in or preview page. Use the raw file's link";
  if (head.starts_with("PK\3\4")) {
    if (has("data.pkl") || name.ends_with(".pt") || name.ends_with(".pth")) return kPyTorch;
    return name.ends_with(".keras") ? kKeras : "is a zip archive, not an ONNX model: unpack it first";
  }
  if (head.starts_with("\x80\2") || head.starts_with("\x80\3") || head.starts_with("\x80\4")) return kPyTorch;
  if (head.starts_with("\x1f\x8b")) return "is a gzip archive, not an ONNX model: unpack it first";
  if (head.starts_with("\x89HDF")) return kKeras;
  if (head.starts_with("\xff\xd8\xff") || head.starts_with("\x89PNG"))
    return "is an image, not an ONNX model: the model comes first on the command line";
  if (has_at(4, "TFL3"))
    return "is a TensorFlow Lite model, not an ONNX model. Convert it with:\n"
           "  python -m tf2onnx.convert --tflite FILE --output model.onnx";
  if (has_at(5, "\0\0\0{\""sv))
    return "holds only weights (safetensors), not an ONNX model. Export the model with:\n"
           "  optimum-cli export onnx --model FOLDER OUTPUT_FOLDER";
  if (const std::string_view engine = past_json_header(contents);
      engine.starts_with("ftrt") || engine.starts_with("ptrt"))
    return "is a TensorRT engine, which only TensorRT can read. Build a Planish engine from the ONNX model:\n"
           "  planish build model.onnx -o model.engine";
  if (name.ends_with("saved_model.pb"))
    return "is part of a TensorFlow SavedModel, not an ONNX model. Convert its folder with:\n"
           "  python -m tf2onnx.convert --saved-model FOLDER --output model.onnx";
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff"))
    return "is UTF-16 text, not an ONNX model. If it is a Darknet cfg or an nvinfer config, save it as UTF-8";
  if (is_text(head)) return "is a text file, not an ONNX model";
  if (head.starts_with('\n') && (name.ends_with(".pb") || has("Placeholder")))
    return "is a TensorFlow graph, not an ONNX model. Convert it with:\n"
           "  python -m tf2onnx.convert --graphdef FILE --inputs INPUT:0 --outputs OUTPUT:0 --output model.onnx";
  return std::nullopt;
}

}  // namespace planish::onnx
