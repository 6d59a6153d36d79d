// Makes a model smaller without changing what it computes, at any shape that its inputs declare.
#pragma once

#include "edit/graphs.h"

namespace planish::edit {

// Also declares what is known of every tensor.
void simplify(Model& model);

}  // namespace planish::edit
