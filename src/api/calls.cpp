#include "api/calls.h"

#include <algorithm>
#include <set>

#include "base/progress_scope.h"

namespace planish::api {
namespace {

// Not a string, so that reporting a lack of memory needs none.
thread_local char last_error[8192];

PlanishStatus failed(PlanishStatus status, std::string_view message) {
  last_error[message.copy(last_error, sizeof last_error - 1)] = '\0';
  return status;
}

bool is_option(const cli::Flag& flag) {
  return flag.name.starts_with("--") && flag.name != "--json" && flag.name != "--weights";
}

void take_option(std::string_view option, const cli::Grammar& grammar) {
  const std::string name(option.substr(0, option.find('=')));
  const auto flag = std::ranges::find(grammar.flags(), "--" + name, &cli::Flag::name);
  if (flag == grammar.flags().end() || !is_option(*flag)) {
    std::set<std::string> sorted;
    for (const cli::Flag& other : grammar.flags())
      if (is_option(other)) sorted.insert(other.name.substr(2));
    std::string names;
    for (const std::string& other : sorted) names += (names.empty() ? "" : ", ") + other;
    throw cli::UsageError(fmt::format("there is no option \"{}\". The options are: {}", name, names));
  }
  const bool has_value = name.size() < option.size();
  if (has_value == (flag->kind == cli::Flag::Kind::kSwitch))
    throw cli::UsageError(has_value ? fmt::format("the option \"{}\" takes no value", name)
                                    : fmt::format("the option \"{0}\" needs a value: {0}={1}", name, flag->value_name));
  flag->take(std::string(option.substr(name.size() + (has_value ? 1 : 0))));
}

}  // namespace

PlanishStatus status_of_exception() noexcept {
  try {
    throw;
  } catch (const Cancelled&) {
    return failed(PLANISH_CANCELLED, "cancelled by the callback");
  } catch (const cli::UsageError& error) {
    return failed(PLANISH_BAD_USAGE, error.what());
  } catch (const std::bad_alloc&) {
    return failed(PLANISH_FAILED, "out of memory");
  } catch (const std::exception& error) {
    return failed(PLANISH_FAILED, error.what());
  } catch (...) {
    return failed(PLANISH_FAILED, "a callback or a plugin threw an exception");
  }
}

void with_progress(PlanishProgress progress, void* user, const std::function<void()>& build) {
  const Listener listener = {.progress = [&](std::string_view stage, size_t done, size_t total) {
    if (progress && progress(user, std::string(stage).c_str(), done, total) != 0) throw Cancelled();
  }};
  const ProgressScope scope(listener);
  build();
}

TensorType type_of(const PlanishTensor& tensor) {
  if (std::ranges::none_of(kAllDTypes, [&](DType dtype) { return static_cast<int32_t>(dtype) == tensor.dtype; }))
    throw cli::UsageError(fmt::format("{} is not an element type, such as PLANISH_FLOAT32", tensor.dtype));
  if (tensor.rank < 0) throw cli::UsageError(fmt::format("a tensor cannot have the rank {}", tensor.rank));
  if (tensor.rank > 0) required(tensor.shape, "shape");
  TensorType type{static_cast<DType>(tensor.dtype), Shape(tensor.shape, tensor.shape + tensor.rank)};
  element_count(type.shape);
  return type;
}

PlanishTensorInfo info_of(const std::string& name, DType dtype, const Shape& shape) {
  return {name.c_str(), static_cast<int32_t>(dtype), static_cast<int32_t>(shape.size()), shape.data()};
}

TensorList::TensorList(std::vector<TensorInfo> tensors) : tensors_(std::move(tensors)) {
  for (const TensorInfo& tensor : tensors_) infos_.push_back(info_of(tensor.name, tensor.dtype, tensor.shape));
}

void take_options(const char* const* options, const cli::Grammar& grammar) {
  for (; options && *options; ++options) take_option(*options, grammar);
}

cli::OpenModel open_with(const PlanishModel& model, const char* const* options, cli::Grammar& grammar) {
  cli::CommonFlags flags{.model = "the engine", .runtime = model.source.runtime};
  cli::add_common_flags(grammar, flags);
  bool tune_given = false;
  for (; options && *options; ++options) {
    take_option(*options, grammar);
    tune_given = tune_given || std::string_view(*options).starts_with("tune=");
  }
  cli::OpenModel opened = cli::open_model(flags, model.source.blueprint);
  if (tune_given) opened.runtime = flags.runtime;  // An engine file is tuned again only on request.
  return opened;
}

}  // namespace planish::api

const char* planish_version() { return PLANISH_VERSION; }
const char* planish_last_error() { return planish::api::last_error; }

void planish_set_notice_callback(PlanishNotice callback, void* user) {
  planish::Listener listener;
  if (callback) listener.notice = [=](std::string_view text) { callback(user, std::string(text).c_str()); };
  planish::set_listener(std::move(listener));
}
