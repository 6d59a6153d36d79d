// The C API's engines.
#include <nlohmann/json.hpp>

#include "api/calls.h"
#include "flags/calibration_flags.h"
#include "flags/detector_flags.h"

using namespace planish;
using namespace planish::api;

std::string api::report_of(const Engine& engine) {
  using Json = nlohmann::json;
  const BuildReport& report = engine.report();
  Json layers = Json::array();
  for (const LayerInfo& layer : report.layers)
    layers.push_back({{"op", layer.op},
                      {"output", layer.shape},
                      {"tactic", layer.tactic},
                      {"fallback", layer.fallback},
                      {"int8", layer.integers},
                      {"nodes", layer.nodes},
                      {"flops", layer.flops},
                      {"bytes", layer.bytes}});
  Json profiles = Json::array();
  for (const Profile& profile : engine.blueprint().options.profiles)
    profiles.push_back({{"min", profile.min}, {"opt", profile.opt}, {"max", profile.max}});
  const Json json = {{"device", report.device},
                     {"device_name", report.device_name},
                     {"precision", name_of(report.precision)},
                     {"profiles", profiles},
                     {"tuned_shapes", report.input_shapes},
                     {"metadata", engine.blueprint().model->metadata},
                     {"layers", layers},
                     {"weight_bytes", report.weight_bytes},
                     {"arena_bytes", report.arena_bytes},
                     {"tactics_timed", report.tactics_timed},
                     {"build_s", report.seconds}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

PlanishStatus planish_engine_create(const PlanishModel* model, const char* const* options, PlanishProgress progress,
                                    void* user, PlanishEngine** engine) {
  return create(engine, [&] {
    cli::Grammar grammar;
    cli::PipelineFlags pipeline;
    cli::CalibrationFlags calibration;
    pipeline.add_to(grammar);
    calibration.add_to(grammar);
    cli::OpenModel opened = open_with(*required(model, "model"), options, grammar);
    pipeline.require_consistent(calibration.has_pictures());
    std::shared_ptr<const Engine> built;
    with_progress(progress, user, [&] {
      calibration.apply(opened, pipeline.detector());
      pipeline.apply(opened.blueprint);
      built = std::make_shared<Engine>(std::move(opened.blueprint), opened.runtime);
    });
    return new PlanishEngine{built, opened.runtime, model->files};
  });
}

void planish_engine_destroy(PlanishEngine* engine) { delete engine; }

PlanishStatus planish_engine_model(const PlanishEngine* engine, PlanishModel** model) {
  return create(model, [&] {
    return new PlanishModel{{required(engine, "engine")->engine->blueprint(), engine->runtime}, engine->model_files};
  });
}

const PlanishTensorInfo* planish_engine_input(const PlanishEngine* engine, size_t index) {
  return engine ? engine->inputs.at(index) : nullptr;
}

const PlanishTensorInfo* planish_engine_output(const PlanishEngine* engine, size_t index) {
  return engine ? engine->outputs.at(index) : nullptr;
}

const char* planish_engine_report(const PlanishEngine* engine) { return engine ? engine->report.c_str() : nullptr; }

PlanishStatus planish_engine_save(const PlanishEngine* engine, const char* path) {
  return guarded([&] {
    required(path, "path");
    for (const std::filesystem::path& file : required(engine, "engine")->model_files)
      if (std::error_code error; std::filesystem::equivalent(path, file, error))
        fail("the output {} is a file of the model itself. Give another path", path);
    save_blueprint(engine->engine->blueprint(), path);
  });
}

PlanishStatus planish_engine_write(const PlanishEngine* engine, PlanishWrite write, void* user) {
  return guarded([&] {
    write_blueprint(required(engine, "engine")->engine->blueprint(), [&](std::span<const std::byte> bytes) {
      if (required(write, "write")(user, bytes.data(), bytes.size()) != 0) throw Cancelled();
    });
  });
}
