// The planishdetect element: its properties, and GStreamer's calls into the filter.
#include <gst/base/gstbasetransform.h>

#include <utility>

#include "gstreamer/filter.h"

namespace planish::gstreamer {
namespace {

struct Element {
  GstBaseTransform base;
  GData* values;  // A GValue for each property that has been set.
  Filter* filter;
};

Element& element_of(void* object) { return *static_cast<Element*>(object); }

void set_property(GObject* object, guint /*id*/, const GValue* value, GParamSpec* property) {
  g_datalist_set_data_full(&element_of(object).values, property->name, g_boxed_copy(G_TYPE_VALUE, value),
                           [](void* old) { g_boxed_free(G_TYPE_VALUE, old); });
}

// Null unless it has been set.
const GValue* given(void* object, const char* name) {
  return static_cast<GValue*>(g_datalist_get_data(&element_of(object).values, name));
}

void get_property(GObject* object, guint /*id*/, GValue* value, GParamSpec* property) {
  const GValue* own = given(object, property->name);
  g_value_copy(own != nullptr ? own : g_param_spec_get_default_value(property), value);
}

void install_properties(GObjectClass* type) {
  static constexpr GEnumValue kDevices[] = {{static_cast<int>(Device::Kind::kAuto), "The GPU if there is one", "auto"},
                                            {static_cast<int>(Device::Kind::kCpu), "The CPU", "cpu"},
                                            {static_cast<int>(Device::Kind::kCuda), "An NVIDIA GPU", "cuda"},
                                            {}};
  const auto flags = static_cast<GParamFlags>(int{G_PARAM_READWRITE} | GST_PARAM_MUTABLE_READY);
  guint id = 0;
  for (GParamSpec* property : {
           g_param_spec_string("model", nullptr, "A model or an engine, as planish detect takes it", nullptr, flags),
           g_param_spec_enum("device", nullptr, "Where to run", g_enum_register_static("PlanishDevice", kDevices), 0,
                             flags),
           g_param_spec_int("gpu-id", nullptr, "Which GPU", 0, G_MAXINT, 0, flags),
           g_param_spec_string("precision", nullptr, "fp32, tf32, fp16, bf16 or int8; by default the model's own",
                               nullptr, flags),
           g_param_spec_int("threads", nullptr, "CPU threads; 0 for one a core", 0, 1024, 0, flags),
           g_param_spec_boolean("tune", nullptr, "Time the tactics of a model that is not an engine", TRUE, flags),
           g_param_spec_float("conf", nullptr, "Keep boxes that score more", 0, 1, 0.25F, flags),
           g_param_spec_float("iou", nullptr, "Drop the worse of two boxes of a class that overlap more", 0, 1, 0.45F,
                              flags),
           g_param_spec_int("max-detections", nullptr, "The most boxes in a frame", 1, 30000, 300, flags),
           g_param_spec_int("size", nullptr, "The longer side that a dynamic model sees; 0 for its own", 0, 16384, 0,
                            flags),
           g_param_spec_string("head", nullptr, "How to read the outputs, where that is in doubt", nullptr, flags),
           g_param_spec_string("names", nullptr, "A file of class names", nullptr, flags),
           g_param_spec_boolean("track", nullptr, "Give each object an id that it keeps", FALSE, flags),
           g_param_spec_boolean("draw", nullptr, "Draw the objects on the frames", FALSE, flags),
           g_param_spec_boolean("post-messages", nullptr, "Post each frame's results on the bus", FALSE, flags),
       })
    g_object_class_install_property(type, ++id, property);
}

// What has not been set is left to the model.
Settings settings_of(GstBaseTransform* element) {
  Settings settings{.name = GST_ELEMENT_NAME(element)};
  const auto read = [element](const char* name, auto get, auto& target) {
    if (const GValue* value = given(element, name)) target = get(value);
  };
  const auto text = [](const GValue* value) { return g_value_get_string(value) ? g_value_get_string(value) : ""; };
  read("model", text, settings.model);
  read(
      "device", [](const GValue* value) { return static_cast<Device::Kind>(g_value_get_enum(value)); },
      settings.runtime.device.kind);
  read("gpu-id", g_value_get_int, settings.runtime.device.ordinal);
  read("precision", text, settings.precision);
  read("threads", g_value_get_int, settings.runtime.threads);
  read("tune", g_value_get_boolean, settings.runtime.tune);
  read("conf", g_value_get_float, settings.detector.confidence);
  read("iou", g_value_get_float, settings.detector.iou);
  read("max-detections", g_value_get_int, settings.detector.max_detections);
  read("size", g_value_get_int, settings.detector.size);
  read("head", text, settings.detector.head);
  read("names", text, settings.detector.names_file);
  read("track", g_value_get_boolean, settings.track);
  read("draw", g_value_get_boolean, settings.draw);
  Device& device = settings.runtime.device;
  if (device.ordinal > 0 && device.kind == Device::Kind::kAuto) device.kind = Device::Kind::kCuda;
  return settings;
}

// An exception becomes an error on the bus.
template <class Body>
gboolean guarded(GstBaseTransform* element, const Body& body) {
  try {
    body(element_of(element).filter);
    return TRUE;
  } catch (const std::exception& error) {
    GST_ELEMENT_ERROR(element, LIBRARY, FAILED, ("%s", error.what()), (nullptr));
    return FALSE;
  }
}

gboolean start(GstBaseTransform* element) {
  return guarded(element, [&](Filter*& filter) { filter = new Filter(settings_of(element)); });
}

gboolean stop(GstBaseTransform* element) {
  return guarded(element, [](Filter*& filter) { delete std::exchange(filter, nullptr); });
}

gboolean set_caps(GstBaseTransform* element, GstCaps* caps, GstCaps* /*the_same*/) {
  GstVideoInfo format;
  return gst_video_info_from_caps(&format, caps) &&
         guarded(element, [&](Filter* filter) { filter->set_format(format); });
}

GstFlowReturn transform(GstBaseTransform* element, GstBuffer* buffer) {
  std::string json;
  if (!guarded(element, [&](Filter* filter) { json = filter->process(buffer); })) return GST_FLOW_ERROR;
  json.pop_back();
  if (const GValue* post = given(element, "post-messages"); post != nullptr && g_value_get_boolean(post))
    gst_element_post_message(
        GST_ELEMENT(element),
        gst_message_new_element(GST_OBJECT(element),
                                gst_structure_new("planish", "json", G_TYPE_STRING, json.c_str(), nullptr)));
  return GST_FLOW_OK;
}

void define_class(void* type, void* /*data*/) {
  GObjectClass* object = G_OBJECT_CLASS(type);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = [](GObject* instance) {
    g_datalist_clear(&element_of(instance).values);
    G_OBJECT_CLASS(g_type_class_peek(GST_TYPE_BASE_TRANSFORM))->finalize(instance);
  };
  install_properties(object);

  GstElementClass* element = GST_ELEMENT_CLASS(type);
  gst_element_class_set_static_metadata(element, "Planish object detector", "Filter/Analyzer/Video",
                                        "Detects objects, and attaches a region of interest for each", "Planish");
  GstCaps* caps = gst_caps_from_string(GST_VIDEO_CAPS_MAKE(GST_VIDEO_FORMATS_ALL));
  gst_element_class_add_pad_template(element, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
  gst_caps_unref(caps);

  GstBaseTransformClass* base = GST_BASE_TRANSFORM_CLASS(type);
  base->start = start;
  base->stop = stop;
  base->set_caps = set_caps;
  base->transform_ip = transform;
}

gboolean register_element(GstPlugin* plugin) {
  const GType type =
      g_type_register_static_simple(GST_TYPE_BASE_TRANSFORM, "PlanishDetect", sizeof(GstBaseTransformClass),
                                    define_class, sizeof(Element), nullptr, {});
  return gst_element_register(plugin, "planishdetect", GST_RANK_NONE, type);
}

}  // namespace
}  // namespace planish::gstreamer

#define PACKAGE "planish"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, planish, "Object detection with Planish",
                  planish::gstreamer::register_element, PLANISH_VERSION, "Apache 2.0", "Planish", "Planish")
