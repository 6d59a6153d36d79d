// planish._core: the C++ API as it is, for the Python code beside it to dress. _core.pyi has the types.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <thread>

#include "gil.h"
#include "planish/graph.h"
#include "planish/planish.hpp"

namespace nb = nanobind;
using namespace planish;

namespace {

// Calls in progress, and a fork() that waits for them, so that its child inherits no held lock. The GIL guards both.
int calls = 0;
int forks = 0;

void wait_until_zero(const int& count) {
  while (count > 0) {
    const python::WithoutGil release;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

struct Counted {
  Counted() {
    wait_until_zero(forks);
    ++calls;
  }
  ~Counted() { --calls; }
};

struct Call {
  Counted counted;
  python::WithoutGil release;
};

// Whatever may give a notice needs one of these, since that takes the GIL under a lock of the library's.
using Released = nb::call_guard<python::WithoutGil>;
using Running = nb::call_guard<Call>;

// Names and paths need not be UTF-8.
nb::object text(const std::string& bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"));
}

const char* raw(const nb::bytes& bytes) {
  if (std::strlen(bytes.c_str()) != bytes.size()) throw nb::value_error("a path or an option holds a null byte");
  return bytes.c_str();
}

int32_t dtype_of(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  const auto by_bits = [&](int32_t b8, int32_t b16, int32_t b32, int32_t b64) {
    return dtype.bits == 8 ? b8 : dtype.bits == 16 ? b16 : dtype.bits == 32 ? b32 : dtype.bits == 64 ? b64 : 0;
  };
  switch (static_cast<Code>(dtype.code)) {
    case Code::Int: return by_bits(PLANISH_INT8, PLANISH_INT16, PLANISH_INT32, PLANISH_INT64);
    case Code::UInt: return by_bits(PLANISH_UINT8, PLANISH_UINT16, PLANISH_UINT32, PLANISH_UINT64);
    case Code::Float: return by_bits(0, PLANISH_FLOAT16, PLANISH_FLOAT32, PLANISH_FLOAT64);
    case Code::Bfloat: return PLANISH_BFLOAT16;
    case Code::Bool: return PLANISH_BOOL;
    default: return PLANISH_ABSENT;
  }
}

// An array that came through DLPack and is kept alive, or a bare address.
struct View : Tensor {
  nb::ndarray<nb::ro> owner;
  int gpu = -1;
  bool dense = true;

  explicit View(nb::ndarray<nb::ro> array) : owner(std::move(array)) {
    const int device = owner.device_type();
    if (device == nb::device::cuda::value || device == nb::device::cuda_managed::value)
      gpu = owner.device_id();
    else if (device != nb::device::cpu::value && device != nb::device::cuda_host::value)
      throw nb::type_error("it is neither on the host nor on an NVIDIA GPU");
    dtype = dtype_of(owner.dtype());
    if (dtype == PLANISH_ABSENT) throw nb::type_error("Planish has no such element type");
    shape.assign(owner.shape_ptr(), owner.shape_ptr() + owner.ndim());
    buffer = {const_cast<void*>(owner.data()), owner.nbytes(), gpu < 0 ? PLANISH_HOST : PLANISH_GPU};
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0 && owner.size() > 0; stride *= shape[axis])
      dense = dense && (shape[axis] == 1 || owner.stride(axis) == stride);
  }

  View(uintptr_t address, size_t bytes, bool on_gpu, int32_t type, Shape extents)
      : Tensor{
            type, std::move(extents), {reinterpret_cast<void*>(address), bytes, on_gpu ? PLANISH_GPU : PLANISH_HOST}} {}
};

using Views = std::vector<const View*>;

// Python's signal handlers run here, which is how Ctrl-C stops a build.
template <class Built>
void build(Built* self, const Model& model, const std::vector<nb::bytes>& options, const nb::object& progress) {
  Options words;
  for (const nb::bytes& option : options) words.emplace_back(raw(option));
  const python::WithoutGil release;
  new (self) Built(model, words, [&](const char* stage, size_t done, size_t total) {
    const python::WithGil acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!progress.is_none()) progress(stage, done, total);
  });
}

template <class Source>
auto lister(std::vector<TensorInfo> (Source::*list)() const) {
  return [list](const Source& source) {
    std::vector<TensorInfo> tensors;
    {
      const python::WithoutGil release;
      tensors = (source.*list)();
    }
    nb::list described;
    for (const TensorInfo& x : tensors) described.append(nb::make_tuple(text(x.name), x.dtype, x.shape));
    return described;
  };
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("open",
                  [](const nb::bytes& path, const nb::bytes& weights) {
                    const std::array files = {raw(path), raw(weights)};
                    const python::WithoutGil release;
                    return Model::open(files[0], files[1]);
                  })
      .def_static("read",
                  [](const View& data, const nb::bytes& path) {
                    const std::string file = raw(path);
                    const python::WithoutGil release;
                    return Model::read(data.buffer.data, data.buffer.bytes, file);
                  })
      .def("inputs", lister(&Model::inputs))
      .def("outputs", lister(&Model::outputs))
      .def("weights", lister(&Model::weights))
      .def(
          "copy_weight",
          [](const Model& model, const std::string& name, const View& to) {
            model.copy_weight(name, to.buffer.data, to.buffer.bytes);
          },
          Released())
      .def(
          "with_weights",
          [](const Model& model, const std::map<std::string, const View*>& views) {
            std::map<std::string, Tensor> weights;
            for (const auto& [name, view] : views) weights[name] = *view;
            return model.with_weights(weights);
          },
          Released());
}

void bind_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def("__init__", build<Engine>, nb::arg(), nb::arg(), nb::arg().none())
      .def("model", &Engine::model)
      .def("inputs", lister(&Engine::inputs))
      .def("outputs", lister(&Engine::outputs))
      .def("report", &Engine::report)
      .def("save",
           [](const Engine& engine, const nb::bytes& path) {
             const std::string file = raw(path);
             const python::WithoutGil release;
             engine.save(file);
           })
      .def("to_bytes", [](const Engine& engine) {
        std::string file;
        {
          const python::WithoutGil release;
          engine.write([&](const void* data, size_t bytes) { file.append(static_cast<const char*>(data), bytes); });
        }
        return nb::bytes(file.data(), file.size());
      });
}

struct Graph {
  std::shared_ptr<PlanishGraph> handle;
};

// Calls change(graph, options), which may run the model.
template <class Change>
void change_graph(const Graph& graph, const std::vector<nb::bytes>& options, const Change& change) {
  std::vector<const char*> words(options.size() + 1);
  for (size_t i = 0; i < options.size(); ++i) words[i] = raw(options[i]);
  const Call call;
  detail::check(change(graph.handle.get(), words.data()));
}

void bind_graph(nb::module_& module) {
  using Words = const std::vector<nb::bytes>&;
  nb::class_<Graph>(module, "Graph")
      .def_static("open",
                  [](const nb::bytes& path, const nb::bytes& weights) {
                    const std::array files = {raw(path), raw(weights)};
                    const python::WithoutGil release;
                    return Graph{detail::make(planish_graph_destroy, planish_graph_open, files[0], files[1])};
                  })
      .def_static("read",
                  [](const View& data, const nb::bytes& path) {
                    const char* file = raw(path);
                    const python::WithoutGil release;
                    return Graph{detail::make(planish_graph_destroy, planish_graph_read, data.buffer.data,
                                              data.buffer.bytes, file)};
                  })
      .def(
          "describe",
          [](const Graph& graph) {
            const char* json = nullptr;
            detail::check(planish_graph_describe(graph.handle.get(), &json));
            return std::string(json);
          },
          Released())
      .def(
          "copy_constant",
          [](const Graph& graph, const char* name, const View& to) {
            detail::check(planish_graph_copy_constant(graph.handle.get(), name, to.buffer.data, to.buffer.bytes));
          },
          Released())
      .def("set_weight",
           [](const Graph& graph, const char* name, const View& view) {
             const PlanishTensor value = detail::to_c(view);
             detail::check(planish_graph_set_weight(graph.handle.get(), name, &value));
           })
      .def("clean_up", [](const Graph& graph) { detail::check(planish_graph_clean_up(graph.handle.get())); })
      .def("edit", [](const Graph& graph, Words options) { change_graph(graph, options, planish_graph_edit); })
      .def("simplify", [](const Graph& graph, Words options) { change_graph(graph, options, planish_graph_simplify); })
      .def("save",
           [](const Graph& graph, const nb::bytes& path, Words options) {
             change_graph(graph, options, [file = raw(path)](PlanishGraph* handle, const char* const* words) {
               return planish_graph_save(handle, file, words);
             });
           })
      .def("to_bytes", [](const Graph& graph, Words options) {
        std::string file;
        const std::function sink = [&](const void* data, size_t bytes) {
          file.append(static_cast<const char*>(data), bytes);
        };
        detail::Callback<const void*, size_t> callback{sink};
        change_graph(graph, options, [&](PlanishGraph* handle, const char* const* words) {
          return callback.rethrow(planish_graph_write(handle, words, callback.call, &callback));
        });
        return nb::bytes(file.data(), file.size());
      });
}

nb::list output_types(Context& context, size_t count) {
  nb::list types;
  for (size_t i = 0; i < count; ++i) {
    const TensorInfo info = context.output(i);
    types.append(nb::make_tuple(info.dtype, info.shape));
  }
  return types;
}

void bind_context(nb::module_& module) {
  nb::class_<Context>(module, "Context")
      .def(nb::init<const Engine&>(), Running())
      .def(
          "set_inputs",
          [](Context& context, const Views& inputs) {
            for (size_t i = 0; i < inputs.size(); ++i) context.set_input(i, *inputs[i]);
            return context.is_exact(0);  // It also plans for the shapes.
          },
          Running())
      .def("output_types", output_types)
      .def(
          "run",
          [](Context& context, const Views& outputs, std::optional<uintptr_t> stream) {
            for (size_t i = 0; i < outputs.size(); ++i) context.set_output(i, outputs[i]->buffer);
            stream ? context.enqueue(reinterpret_cast<void*>(*stream)) : context.run();
          },
          nb::arg(), nb::arg().none(), Running())
      .def(
          "copy_output", [](Context& context, size_t index, const View& to) { context.copy_output(index, to.buffer); },
          Running())
      .def("synchronize", &Context::synchronize, Running());
}

nb::list detect(const Detector& detector, const nb::list& sources, bool bgr) {
  std::vector<Image> images;
  for (const nb::handle source : sources) {
    if (nb::isinstance<nb::bytes>(source)) {
      images.push_back({.path = raw(nb::borrow<nb::bytes>(source))});
      continue;
    }
    const auto& view = nb::cast<const View&>(source);
    const auto side = [&](int axis) { return static_cast<int32_t>(std::min<int64_t>(view.shape.at(axis), INT32_MAX)); };
    images.push_back(
        {nullptr, static_cast<const uint8_t*>(view.buffer.data), side(1), side(0), 0, bgr ? PLANISH_BGR : PLANISH_RGB});
  }
  std::vector<std::vector<Detection>> found;
  {
    const Call call;
    found = detector.detect(images);
  }
  nb::list all;
  for (const std::vector<Detection>& objects : found) {
    nb::list list;
    for (const Detection& x : objects) {
      const nb::object mask = x.mask ? nb::object(nb::bytes(x.mask->data(), x.mask->size())) : nb::none();
      list.append(nb::make_tuple(x.box, x.score, x.class_id, text(x.label), x.oriented, x.keypoints, mask, x.mask_box));
    }
    all.append(list);
  }
  return all;
}

void log_notice(void* /*user*/, const char* notice) {
  if (!nb::is_alive()) return;
  const python::WithGil acquire;
  try {
    nb::module_::import_("logging").attr("getLogger")("planish").attr("warning")("%s", text(notice));
  } catch (nb::python_error& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) return PyErr_SetInterrupt();  // For the next check.
    error.discard_as_unraisable("a notice of Planish's");
  }
}

void translate(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(error.status == PLANISH_BAD_USAGE ? PyExc_ValueError : static_cast<PyObject*>(error_type),
                    text(error.what()).ptr());
  }
}

}  // namespace

NB_MODULE(_core, module) {       // NOLINT(performance-unnecessary-value-param)
  nb::set_leak_warnings(false);  // Daemon threads and caches may hold an engine until the process ends.
  PyObject* error_type =
      PyErr_NewExceptionWithDoc("planish.Error", "A bad model, file or input.", PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error_type);
  nb::register_exception_translator(translate, error_type);
  planish_set_notice_callback(log_notice, nullptr);

  module.attr("version") = planish_version();
  module.def("load_plugin", [](const nb::bytes& path) { load_plugin(raw(path)); });
  module.def("before_fork", [] {
    ++forks;
    wait_until_zero(calls);
  });
  module.def("after_fork", [](bool in_child) { forks = in_child ? 0 : forks - 1; });

  nb::class_<View>(module, "View")
      .def(nb::init<nb::ndarray<nb::ro>>(), nb::arg().noconvert())
      .def(nb::init<uintptr_t, size_t, bool, int32_t, Shape>())
      .def_prop_rw(
          "dtype", [](const View& view) { return view.dtype; }, [](View& view, int32_t type) { view.dtype = type; })
      .def_prop_rw(
          "address", [](const View& view) { return reinterpret_cast<uintptr_t>(view.buffer.data); },
          [](View& view, uintptr_t address) { view.buffer.data = reinterpret_cast<void*>(address); })
      .def_prop_ro("shape", [](const View& view) { return view.shape; })
      .def_ro("gpu", &View::gpu)
      .def_ro("dense", &View::dense);
  bind_model(module);
  bind_graph(module);
  bind_engine(module);
  bind_context(module);
  nb::class_<Detector>(module, "Detector")
      .def("__init__", build<Detector>, nb::arg(), nb::arg(), nb::arg().none())
      .def("labels",
           [](const Detector& detector) {
             nb::list labels;
             for (const std::string& label : detector.labels()) labels.append(text(label));
             return labels;
           })
      .def("detect", detect);
}
