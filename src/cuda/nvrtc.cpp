#include "cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/installation.h"

namespace planish::cuda {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLibraryNames[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"};

std::vector<std::string> places_to_look(const Gpu& gpu) {
  if (const char* chosen = std::getenv("PLANISH_NVRTC"); chosen && *chosen) {
    if (std::string_view(chosen) == "none") return {};
    return {chosen};
  }
  std::vector<fs::path> folders = {""};  // The loader's own path.
  if (const char* home = std::getenv("CUDA_HOME"); home && *home) folders.push_back(fs::path(home) / "lib64");
  folders.emplace_back("/usr/local/cuda/lib64");
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(own_folder() / "../nvrtc", ignored))
    if (entry.path().filename() == "lib") folders.push_back(entry.path());
  for (const char* wheel : {"cu13", "cuda_nvrtc"})  // NVIDIA's, beside ours in site-packages.
    folders.push_back(own_folder() / "../../nvidia" / wheel / "lib");

  // For a driver that is unknown, the oldest compiler is the safest.
  std::vector<const char*> names(std::begin(kLibraryNames), std::end(kLibraryNames));
  if (gpu.absent) std::reverse(names.begin(), names.end());
  std::vector<std::string> paths;
  for (const char* name : names)
    for (const fs::path& folder : folders) paths.push_back(folder / name);
  return paths;
}

}  // namespace

// CUDA 12 dropped Kepler, and CUDA 13 everything before Turing.
std::string_view package_for(const Gpu& gpu) {
  if (gpu.real_driver_version < 12000 || gpu.real_capability < 50) return "nvidia-cuda-nvrtc-cu11";
  return gpu.absent || gpu.real_driver_version < 13000 || gpu.real_capability < 75 ? "nvidia-cuda-nvrtc-cu12"
                                                                                   : "nvidia-cuda-nvrtc";
}

std::vector<std::string> compiler_options(const Gpu& gpu) {
  std::vector<std::string> options = {"-arch=" + gpu.architecture(), gpu.has_wgmma() ? "-std=c++20" : "-std=c++17",
                                      "-default-device"};
  if (gpu.capability != gpu.real_capability) options.push_back(fmt::format("-DPLANISH_ARCH={}0", gpu.capability));
  if (const char* bounded = std::getenv("PLANISH_BOUNDED_WAIT"); bounded && std::string_view(bounded) == "1")
    options.emplace_back("-DPLANISH_BOUNDED_WAIT");
  return options;
}

template <class... Args>
int Nvrtc::call(const char* name, Args... args) const {
  const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(library_, name));
  return function ? function(args...) : -1;
}

Nvrtc::Nvrtc(const Gpu& gpu) {
  const std::vector<std::string> paths = places_to_look(gpu);
  std::string rejected = paths.empty() ? "\n  PLANISH_NVRTC is \"none\"" : "";
  for (const std::string& path : paths) {
    const std::string problem = open(path, gpu);
    if (problem.empty()) return;
    if (library_ || paths.size() == 1) rejected += "\n  " + problem;
  }
  fail(
      "kernels must be compiled for {}, and no NVRTC that suits it was found. Run `pip install {}` and, "
      "unless pip installed Planish too, set PLANISH_NVRTC to the libnvrtc.so.* that it holds; or use an engine that "
      "was built on this kind of GPU{}",
      gpu.absent ? gpu.architecture() : "this GPU (" + gpu.architecture() + ")", package_for(gpu), rejected);
}

// Returns what is wrong with the library, or nothing.
std::string Nvrtc::open(const std::string& path, const Gpu& gpu) {
  library_ = dlopen(path.c_str(), RTLD_NOW);
  if (!library_) return dlerror();
  int major = 0;
  int minor = 0;
  int count = 0;
  if (call("nvrtcVersion", &major, &minor) != 0 || call("nvrtcGetNumSupportedArchs", &count) != 0)
    return fmt::format("{} is not NVRTC 11.2 or later", path);
  path_ = path;
  version_ = 1000 * major + 10 * minor;
  // A driver runs the binaries of any compiler of its own major version, or of an older one.
  if (major > gpu.real_driver_version / 1000)
    return fmt::format("{} is version {}.{}, too new for a CUDA {} driver", path, major, minor,
                       gpu.real_driver_version / 1000);
  std::vector<int> capabilities(count);
  call("nvrtcGetSupportedArchs", capabilities.data());
  if (std::count(capabilities.begin(), capabilities.end(), gpu.real_capability) == 0 || (gpu.has_wgmma() && major < 12))
    return fmt::format("{} is version {}.{}, which lacks {}", path, major, minor, gpu.architecture());

  // NVRTC asks the loader for this by name, which finds it in a wheel only if it is open already.
  const fs::path builtins = fs::path(path).replace_filename(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
  dlopen(builtins.c_str(), RTLD_NOW);
  return "";
}

Nvrtc::Output Nvrtc::compile(const std::string& source, const std::vector<std::string>& options,
                             std::span<const KernelFile> files) const {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelFile& file : files) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  std::vector<const char*> flags(options.size());
  std::transform(options.begin(), options.end(), flags.begin(), [](const std::string& flag) { return flag.c_str(); });
  // We have a cache of our own, and for NVRTC's each worker would start the driver.
  if (version_ >= 12090) flags.push_back("--no-cache");

  void* program = nullptr;
  int status = call("nvrtcCreateProgram", &program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                    texts.data(), names.data());
  if (status == 0) status = call("nvrtcCompileProgram", program, static_cast<int>(flags.size()), flags.data());
  const auto fetch = [&](const char* get_size, const char* get) {
    size_t size = 0;
    call(get_size, program, &size);
    std::string text(size, '\0');
    if (size > 0) call(get, program, text.data());
    return text;
  };
  Output output{fetch("nvrtcGetCUBINSize", "nvrtcGetCUBIN"), fetch("nvrtcGetProgramLogSize", "nvrtcGetProgramLog")};
  call("nvrtcDestroyProgram", &program);
  std::erase(output.log, '\0');
  if (status != 0)
    fail("NVRTC {}.{} cannot compile a kernel (status {}); please report this:\n{}\n{}", version_ / 1000,
         version_ % 1000 / 10, status, output.log, source);
  return output;
}

}  // namespace planish::cuda
