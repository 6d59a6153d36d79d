// Recognises the files that people give by mistake for an ONNX model.
#pragma once

#include <optional>
#include <string_view>

namespace planish::onnx {

// For a file that did not parse: what it is and what to do, worded to follow its name.
std::optional<std::string_view> describe_foreign_file(std::string_view contents, std::string_view name);

}  // namespace planish::onnx
