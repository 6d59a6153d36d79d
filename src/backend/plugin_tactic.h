// The one tactic of a step whose op comes from a plugin.
#pragma once

#include "backend/tactic.h"

namespace planish {

// Calls its argument with the device made current.
using WithDevice = std::function<void(const std::function<void()>& work)>;
using StreamOf = void* (*)(Queue& queue);

Tactic cpu_plugin_tactic(const Step& step);  // Fails if the plugin has no CPU kernel.
Tactic gpu_plugin_tactic(const Step& step, const WithDevice& with_device, StreamOf stream_of);

}  // namespace planish
