// What trtexec prints and exports, in the forms that scripts search for. Each does what the flags ask of it.
#pragma once

#include "compat/trace.h"
#include "engine/context.h"

namespace planish::cli {

void report_layers(const TrtexecFlags& flags, const Interface& interface, std::span<const LayerInfo> layers);
void report_trace(const TrtexecFlags& flags, const Trace& trace);
// Both run the context again, on its current inputs.
void report_tensors(const TrtexecFlags& flags, const Interface& interface, Tensors inputs, Context& context);
void report_profile(const TrtexecFlags& flags, Context& context);

}  // namespace planish::cli
