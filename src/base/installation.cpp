#include "base/installation.h"

#include <dlfcn.h>
#include <link.h>

namespace planish {
namespace {

std::filesystem::path find_own_folder() {
  Dl_info info;
  link_map* self = nullptr;  // A program's has no name.
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&self), RTLD_DL_LINKMAP);
  std::error_code ignored;
  return std::filesystem::canonical(self && *self->l_name ? self->l_name : "/proc/self/exe", ignored).parent_path();
}

// As the library is loaded, since its name may be relative to a working folder that changes later.
const std::filesystem::path folder = find_own_folder();

}  // namespace

std::filesystem::path own_folder() { return folder; }

}  // namespace planish
