// Operators from users' shared libraries; see planish/plugin.h. They serve the whole process. Thread-safe.
#pragma once

#include "import/onnx/task.h"

namespace planish::onnx {

// Fails, naming the file and the cause. Loading one twice does nothing.
void load_plugin(const std::string& path);
std::vector<std::string> loaded_plugins();  // Absolute paths.

// Null unless a plugin has the node's op.
const Rule* plugin_rule(const Node& node);

}  // namespace planish::onnx
