// A queue whose work is done by the time each call returns.
#pragma once

#include "backend/queue.h"

namespace planish {

std::unique_ptr<Queue> make_host_queue();

}  // namespace planish
