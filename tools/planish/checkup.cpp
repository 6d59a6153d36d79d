#include "planish/checkup.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "backend/cache_folder.h"
#include "backend/worker.h"
#include "cpu/isa.h"
#include "cpu/target.h"
#include "cuda/device.h"
#include "cuda/kinds.h"
#include "cuda/nvrtc.h"
#include "cuda/target.h"
#include "view/program.h"

namespace planish::cli {
namespace {

using enum Finding::Status;

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::string variable(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }

void add_kernel_checks(Finding& device, Target& target) {
  device.kernels = accuracy::check_kernels(target);
  const auto wrong = std::ranges::count_if(device.kernels, [](const auto& check) { return !check.problem.empty(); });
  if (wrong == 0) {
    device.detail += fmt::format("; all {} families of kernels are right", device.kernels.size());
    return;
  }
  device.status = kWrong;
  device.detail += fmt::format("; {} of {} families of kernels fail", wrong, device.kernels.size());
  device.remedy = "Check engines for this device with `planish verify`, and please report this output";
}

// Planish runs on any CPU, so only a variable can be at fault.
Finding examine_cpu() {
  try {
    const std::unique_ptr<Target> target = make_cpu_target(0);
    const std::string_view limited = variable("PLANISH_CPU_ISA").empty() ? "" : " (within PLANISH_CPU_ISA)";
    Finding cpu{"cpu", kOk, fmt::format("{}, with {}{}", target->traits().name, name_of(cpu::chosen_isa()), limited),
                "", target->traits().kind};
    add_kernel_checks(cpu, *target);
    return cpu;
  } catch (const Error& error) {
    return {"cpu", kWrong, error.what()};
  }
}

Finding examine_driver() {
  const cuda::Driver& driver = cuda::driver();
  if (driver.problem.empty())
    return {"driver", kOk, fmt::format("for CUDA {}, with {} GPU(s)", version_text(driver.version), driver.devices)};
  return {"driver", driver.broken ? kWrong : kAbsent, driver.problem,
          "To use a GPU, install NVIDIA's driver, 470 or later, and reboot; give a container `--gpus all`"};
}

std::optional<cuda::Nvrtc> nvrtc_for(const cuda::Gpu& gpu) {
  try {
    return cuda::Nvrtc(gpu);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string how_to_install_nvrtc(const cuda::Gpu& gpu) {
  return fmt::format(
      "run `pip install {}` and, unless pip installed Planish too, set PLANISH_NVRTC to its libnvrtc.so.*",
      cuda::package_for(gpu));
}

Finding examine_gpu(int ordinal) {
  Finding gpu{fmt::format("cuda:{}", ordinal)};
  try {
    const auto [spec, name] = cuda::describe_gpu(ordinal);
    gpu.kind = spec.kind();
    gpu.detail = fmt::format("{}, {}, {} SMs", name, gpu.kind, spec.sms);
    const std::unique_ptr<Target> target = make_cuda_target(ordinal);
    if (const std::optional<cuda::Nvrtc> nvrtc = nvrtc_for(spec)) {
      gpu.detail += ", with NVRTC " + version_text(nvrtc->version());
      add_kernel_checks(gpu, *target);
    } else {
      gpu.detail += "; no kernel is checked, as no NVRTC suits it";
      gpu.remedy = fmt::format("It runs engines from `planish build --target {}`. For anything else, {}", gpu.kind,
                               how_to_install_nvrtc(spec));
    }
  } catch (const Error& error) {
    gpu.status = kWrong;
    gpu.detail += (gpu.detail.empty() ? "" : "; ") + std::string(error.what());
  }
  return gpu;
}

// Which library `build --target` would take for each kind of GPU.
Finding examine_nvrtc() {
  std::map<std::string, std::vector<std::string>> kinds;
  for (const cuda::GpuKind& kind : cuda::kGpuKinds)
    if (const std::optional<cuda::Nvrtc> nvrtc = nvrtc_for(kind.typical()))
      kinds[fmt::format("{} ({})", version_text(nvrtc->version()), nvrtc->path())].push_back(kind.typical().kind());
  std::vector<std::string> found;
  found.reserve(kinds.size());
  for (const auto& [library, names] : kinds) found.push_back(fmt::format("{} for {}", library, fmt::join(names, ", ")));
  if (!found.empty()) return {"nvrtc", kOk, fmt::format("{}", fmt::join(found, "; "))};

  const std::string chosen = variable("PLANISH_NVRTC");
  if (chosen == "none") return {"nvrtc", kAbsent, "PLANISH_NVRTC is \"none\"", "Unset it to compile kernels for a GPU"};
  if (!chosen.empty())
    return {"nvrtc", kWrong, fmt::format("PLANISH_NVRTC is {}, which cannot be opened as NVRTC 11.2 or later", chosen),
            "Set it to the path of a libnvrtc.so.*, or unset it"};
  return {"nvrtc", kAbsent, "not found",
          "To compile kernels for a GPU, " + how_to_install_nvrtc({.capability = 90, .absent = true})};
}

Finding examine_worker() {
  if (worker_program().empty())
    return {"worker", kAbsent, "PLANISH_WORKER is \"none\"",
            "Unset it, so that a build survives a tactic that crashes"};
  try {
    const Worker worker("compile");
    return {"worker", kOk, worker_program()};
  } catch (const Error& error) {
    return {"worker", kWrong, error.what(),
            "Put this release's planish-worker beside planish, or name it in PLANISH_WORKER"};
  }
}

Finding examine_ffmpeg() {
  try {
    const std::string banner = view::run_program({"ffmpeg", "-version"}, "", "ffmpeg");
    return {"ffmpeg", kOk, banner.substr(0, std::min(banner.find(" Copyright"), banner.find('\n')))};
  } catch (const view::MissingProgram&) {
    return {"ffmpeg", kAbsent, "not on the PATH", "For videos and streams, run `apt install ffmpeg`"};
  } catch (const Error& error) {
    return {"ffmpeg", kWrong, error.what(), "Install it again: `apt install --reinstall ffmpeg`"};
  }
}

Finding examine_cache() {
  const std::string folder = cache_folder();
  const std::string remedy = "Set PLANISH_CACHE_DIR to a folder that can be written, or every build starts afresh";
  if (folder.empty()) return {"cache", kAbsent, "there is no HOME", remedy};
  try {
    std::filesystem::create_directories(folder);
    AtomicFile(folder + "/doctor").write("It is never committed, so it leaves nothing.");
    return {"cache", kOk, folder};
  } catch (const std::runtime_error& error) {
    return {"cache", kWrong, error.what(), remedy};
  }
}

}  // namespace

std::vector<Finding> examine_machine() {
  std::vector<Finding> findings = {examine_cpu(), examine_driver()};
  for (int ordinal = 0; ordinal < cuda_device_count(); ++ordinal) findings.push_back(examine_gpu(ordinal));
  findings.insert(findings.end(), {examine_nvrtc(), examine_worker(), examine_ffmpeg(), examine_cache()});
  return findings;
}

}  // namespace planish::cli
