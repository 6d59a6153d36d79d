// Editing a model and saving it as ONNX. See docs/editing.md, and planish.h for the conventions.
//
// A graph is for one thread at a time. A change that fails leaves it as it was. `options` are flags without their
// dashes, as for an engine, and may be NULL.
#ifndef PLANISH_GRAPH_H
#define PLANISH_GRAPH_H

// NOLINTBEGIN(modernize-*): this is C.
#include "planish/planish.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct PlanishGraph PlanishGraph;

// As planish_model_open() and planish_model_read(), but the model may have ops that Planish lacks.
PlanishStatus planish_graph_open(const char* path, const char* weights, PlanishGraph** graph);
PlanishStatus planish_graph_read(const void* data, size_t bytes, const char* path, PlanishGraph** graph);
void planish_graph_destroy(PlanishGraph* graph);

// JSON: the nodes, tensors, inputs and outputs of the main graph. Good until the graph's next call.
PlanishStatus planish_graph_describe(PlanishGraph* graph, const char** json);
// Of any tensor whose value is the same in every run.
PlanishStatus planish_graph_copy_constant(const PlanishGraph* graph, const char* name, void* data, size_t bytes);
// Makes the tensor of that name, old or new, a weight with a copy of this host tensor.
PlanishStatus planish_graph_set_weight(PlanishGraph* graph, const char* name, const PlanishTensor* value);

// The flags of `planish edit`, such as {"cut-output=boxes", "rename=boxes=y", NULL}. Nodes stay sorted.
PlanishStatus planish_graph_edit(PlanishGraph* graph, const char* const* options);
PlanishStatus planish_graph_clean_up(PlanishGraph* graph);  // Drops the nodes and weights that no output needs.
PlanishStatus planish_graph_simplify(PlanishGraph* graph, const char* const* options);

// Both fail if the edits so far broke the model. The options are "no-check" and, for a file, "external-data".
PlanishStatus planish_graph_save(PlanishGraph* graph, const char* path, const char* const* options);
PlanishStatus planish_graph_write(PlanishGraph* graph, const char* const* options, PlanishWrite write, void* user);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)

#endif
