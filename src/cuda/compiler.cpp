#include "cuda/compiler.h"

#include "base/error.h"

namespace planish::cuda {
namespace {

constexpr double kPatienceSeconds = 60;  // The largest kernels take about two.

}  // namespace

// The kernel files go along, as binaries are cached under this program's, whatever the worker was built with.
void Compiler::start_worker() {
  try {
    worker_ = std::make_unique<Worker>("compile");
  } catch (const Error&) {
    return;
  }
  worker_->send({nvrtc_.path(), std::to_string(gpu_.real_driver_version), std::to_string(gpu_.real_capability)});
  worker_->send(compiler_options(gpu_));
  Message files;
  for (const KernelFile& file : kernel_files()) files.insert(files.end(), {file.name, file.text});
  worker_->send(files);
}

std::string Compiler::compile(const std::string& source) {
  if (!worker_) start_worker();
  if (!worker_) return nvrtc_.compile(source, compiler_options(gpu_)).cubin;
  worker_->send({source});
  const std::optional<Message> reply = worker_->receive();
  if (!reply)
    fail("NVRTC {} on a kernel; PLANISH_NVRTC can name another than {}", std::unique_ptr(std::move(worker_))->fate(),
         nvrtc_.path());
  if (reply->at(0).empty()) fail("{}", reply->at(1));
  return reply->at(0);
}

void serve_compilations() {
  const Message gpu = receive_from_parent();
  setenv("PLANISH_NVRTC", gpu.at(0).c_str(), 1);
  const Nvrtc nvrtc({.driver_version = std::stoi(gpu.at(1)), .real_capability = std::stoi(gpu.at(2))});
  const Message options = receive_from_parent();
  const Message texts = receive_from_parent();
  std::vector<KernelFile> files;
  for (size_t i = 0; i + 1 < texts.size(); i += 2) files.push_back({texts[i].c_str(), texts[i + 1].c_str()});
  while (true) {
    const std::string source = receive_from_parent().at(0);
    try {
      const Deadline deadline(kPatienceSeconds);
      send_to_parent({nvrtc.compile(source, options, files).cubin});
    } catch (const Error& error) {
      send_to_parent({"", error.what()});
    }
  }
}

}  // namespace planish::cuda
