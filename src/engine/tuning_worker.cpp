#include "engine/tuning_worker.h"

#include <unistd.h>

#include <filesystem>
#include <utility>

#include "backend/worker.h"
#include "base/draft.h"
#include "base/log.h"
#include "engine/engine.h"
#include "import/onnx/plugins.h"

namespace planish {
namespace {

constexpr int kMostWorkers = 32;

bool is_worker = false;

// Its copy of the blueprint is a draft that is never published, so it goes with the worker.
void start_worker(std::optional<Worker>& worker, const Blueprint& blueprint) {
  const std::string path = std::filesystem::temp_directory_path() / "planish-worker.engine";
  std::string temporary;
  const Descriptor file(open_draft(path, temporary));
  if (!temporary.empty()) unlink(temporary.c_str());
  worker.emplace("tune", file.number);
  write_blueprint(blueprint, [&](std::span<const std::byte> bytes) { write_draft(file.number, path, bytes); });
}

class Supervisor {
 public:
  Supervisor(TuningSession& session, const Blueprint& blueprint, const RuntimeOptions& options)
      : session_(session), blueprint_(blueprint), options_(options) {}

  // False if no worker got as far as opening the device.
  bool run() {
    for (int count = 0; count < kMostWorkers && !finished_; ++count) {
      problem_ = run_worker();
      if (finished_ || suspect_.empty()) break;
      notice(fmt::format("{}, nor for any other: it {}", suspect_.at(2), problem_));
      session_.struck.insert(suspect_[1]);
    }
    if (!finished_)
      notice(ready_
                 ? fmt::format("tuning stopped early, and the remaining tactics are guesses: the worker {}", problem_)
                 : fmt::format("tactics are tried in this process, because the worker {}", problem_));
    return ready_;
  }

 private:
  // Returns what became of it.
  std::string run_worker() {
    suspect_.clear();
    std::optional<Worker> worker;
    try {
      start_worker(worker, blueprint_);
    } catch (const std::runtime_error& error) {
      return fmt::format("cannot run ({})", error.what());
    }
    const bool on_cpu = session_.target.traits().host_memory;
    worker->send({std::to_string(on_cpu ? -1 : options_.device.ordinal), std::to_string(options_.threads),
                  std::to_string(static_cast<int>(options_.effort))});
    worker->send(onnx::loaded_plugins());
    while (const std::optional<Message> message = worker->receive()) {
      if (message->at(0) == "fails") return "fails: " + message->at(1);
      if ((finished_ = message->at(0) == "finished")) return "";
      handle(*worker, *message);
    }
    return worker->fate();
  }

  void handle(const Worker& worker, const Message& message) {
    const std::string& kind = message[0];
    if (kind == "ready") {
      ready_ = true;
      worker.send({session_.cache.text()});
      worker.send({session_.struck.begin(), session_.struck.end()});
    } else if (kind == "trying") {
      suspect_ = message;
    } else if (kind == "tried") {
      suspect_.clear();
    } else if (kind == "learnt") {
      session_.cache.learn_all(message.at(1));
      session_.timed += std::stoll(message.at(2));
      session_.publish();
    } else if (kind == "progress") {
      progress(message.at(1), std::stoull(message.at(2)), std::stoull(message.at(3)));
    } else if (kind == "notice" && told_.insert(message.at(1)).second) {
      notice(message[1]);
    }
  }

  TuningSession& session_;
  const Blueprint& blueprint_;
  const RuntimeOptions& options_;
  Message suspect_;             // The "trying" message, while a tactic is being tried.
  std::set<std::string> told_;  // The next worker repeats some notices.
  std::string problem_;
  bool ready_ = false;
  bool finished_ = false;
};

// Without unwinding: after a fault on a GPU, nothing can be released.
[[noreturn]] void end_with(const Message& message) {
  send_to_parent(message);
  _exit(0);
}

void answer_to_parent(TuningSession& session) {
  send_to_parent({"ready"});
  session.cache.merge(receive_from_parent().at(0));
  for (std::string& key : receive_from_parent()) session.struck.insert(std::move(key));
  session.guard = [](const Step& step, const std::string& tactic, double seconds, const std::function<void()>& work) {
    send_to_parent({"trying", strike_key(step, tactic), not_used(step, tactic)});
    try {
      const Deadline deadline(seconds);
      work();
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("out of memory") != std::string_view::npos) send_to_parent({"tried"});
      end_with({"fails", error.what()});
    }
    send_to_parent({"tried"});
  };
  session.report = [](const std::string& text) { send_to_parent({"notice", text}); };
  session.publish = [&session, sent = int64_t{0}]() mutable {
    const int64_t before = std::exchange(sent, session.timed);
    send_to_parent({"learnt", session.cache.take_learnt(), std::to_string(sent - before)});
  };
}

}  // namespace

std::shared_ptr<TuningSession> make_tuning_session(Target& target, const Blueprint& blueprint,
                                                   const RuntimeOptions& options) {
  auto session = std::make_shared<TuningSession>(target, options.timing_caches);
  session->effort = options.effort;
  session->require_tuned = options.require_tuned;
  session->workspace = blueprint.options.workspace;
  if (is_worker) {
    answer_to_parent(*session);
  } else if (!worker_program().empty()) {
    session->delegate = [&blueprint, options](TuningSession& own) { return Supervisor(own, blueprint, options).run(); };
  }
  return session;
}

void serve_tuning() {
  is_worker = true;
  // The parent gives the notices that are not about tactics itself.
  set_listener({.notice = [](std::string_view) {},
                .progress =
                    [](std::string_view stage, size_t done, size_t total) {
                      send_to_parent({"progress", std::string(stage), std::to_string(done), std::to_string(total)});
                    }});
  try {
    const Message job = receive_from_parent();
    for (const std::string& plugin : receive_from_parent()) onnx::load_plugin(plugin);
    const int gpu = std::stoi(job.at(0));
    const Engine engine(load_blueprint(Bytes::map_file(file_from_parent()), "of the build"),
                        {.device = {gpu < 0 ? Device::Kind::kCpu : Device::Kind::kCuda, std::max(gpu, 0)},
                         .threads = std::stoi(job.at(1)),
                         .effort = static_cast<Effort>(std::stoi(job.at(2)))});
    end_with({"finished"});
  } catch (const std::exception& error) {
    end_with({"fails", error.what()});
  }
}

}  // namespace planish
