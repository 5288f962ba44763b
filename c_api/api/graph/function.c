// Functions, and the functions of a graph.
#include "graph/function.h"

#include "api/graph/graph.h"
#include "core/op/attr_proto.h"

// Takes the function, if `status` says that there is one.
static Status *wrap(Status *status, Function **function, TF_Function **wrapped) {
  SCOPED(function_release_scoped) Function *taken = *function;
  TRY(status);
  TRY_ALLOC(*wrapped = NEW(TF_Function));
  (*wrapped)->function = TAKE(taken);
  return OK;
}

void TF_DeleteFunction(TF_Function *func) {
  if (!func) return;
  function_release(func->function);
  function_release(func->first);
  mem_free(func);
}

const char *TF_FunctionName(TF_Function *func) {
  return func ? function_name(func->first ? func->first : func->function) : "";
}

static Status *from_graph(const TF_Graph *fn_body, const FunctionSpec *spec, Function **function) {
  LOCK_GRAPH(fn_body);
  REQUIRE(spec->name, "fn_name is NULL");
  if (spec->num_body != -1) REQUIRE_ARRAY(spec->body, spec->num_body);
  REQUIRE_ARRAY(spec->inputs, spec->num_inputs);
  REQUIRE_ARRAY(spec->outputs, spec->num_outputs);
  REQUIRE_ARRAY(spec->effects, spec->num_effects);
  return graph_to_function(graph_of(fn_body), spec, function);
}

TF_Function *TF_GraphToFunctionWithControlOutputs(
    const TF_Graph *fn_body, const char *fn_name, unsigned char append_hash_to_fn_name, int num_opers,
    const TF_Operation *const *opers, int ninputs, const TF_Output *inputs, int noutputs,
    const TF_Output *outputs, const char *const *output_names, int ncontrol_outputs,
    const TF_Operation *const *control_outputs, const char *const *control_output_names,
    const TF_FunctionOptions *opts, const char *description, TF_Status *status) {
  FunctionSpec spec = {.name = fn_name,
                       .description = description,
                       .append_hash = append_hash_to_fn_name,
                       .body = (Node *const *)opers,
                       .num_body = num_opers,
                       .inputs = (const Port *)inputs,
                       .outputs = (const Port *)outputs,
                       .num_inputs = ninputs,
                       .num_outputs = noutputs,
                       .effects = (Node *const *)control_outputs,
                       .num_effects = ncontrol_outputs,
                       .output_names = output_names,
                       .effect_names = control_output_names};
  Function *function = NULL;
  TF_Function *wrapped = NULL;
  report(status, wrap(from_graph(fn_body, &spec, &function), &function, &wrapped));
  return wrapped;
}

TF_Function *TF_GraphToFunction(const TF_Graph *fn_body, const char *fn_name,
                                unsigned char append_hash_to_fn_name, int num_opers,
                                const TF_Operation *const *opers, int ninputs, const TF_Output *inputs,
                                int noutputs, const TF_Output *outputs, const char *const *output_names,
                                const TF_FunctionOptions *opts, const char *description, TF_Status *status) {
  return TF_GraphToFunctionWithControlOutputs(fn_body, fn_name, append_hash_to_fn_name, num_opers, opers,
                                              ninputs, inputs, noutputs, outputs, output_names, 0, NULL, NULL,
                                              opts, description, status);
}

static Status *from_proto(const void *proto, size_t proto_len, Function **function) {
  Str bytes;
  TRY(client_bytes(proto, proto_len, &bytes));
  TRY(function_from_encoded(bytes, function));
  return status_prefix(function_check_encoding(*function),
                       "Invalid FunctionDef given to TF_FunctionImportFunctionDef: ");
}

TF_Function *TF_FunctionImportFunctionDef(const void *proto, size_t proto_len, TF_Status *status) {
  Function *function = NULL;
  TF_Function *wrapped = NULL;
  report(status, wrap(from_proto(proto, proto_len, &function), &function, &wrapped));
  return wrapped;
}

static Status *export_definition(TF_Function *func, TF_Buffer *buffer) {
  REQUIRE_GIVEN(func);
  SCOPED(builder_free) StrBuilder bytes = {0};
  builder_add(&bytes, function_encoded(func->function));
  return buffer_fill(buffer, &bytes);
}

void TF_FunctionToFunctionDef(TF_Function *func, TF_Buffer *output_func_def, TF_Status *status) {
  report(status, export_definition(func, output_func_def));
}

char *TF_FunctionDebugString(TF_Function *func, size_t *len) {
  SCOPED(builder_free) StrBuilder text = {0};
  return text_export(func ? pb_to_text(pb_FunctionDef(), function_encoded(func->function), false, &text) : OK,
                     &text, len);
}

static Status *export_attr(TF_Function *func, const char *attr_name, TF_Buffer *buffer) {
  REQUIRE_GIVEN(func);
  REQUIRE_GIVEN(attr_name);
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  TRY(function_attr(func->function, attr_name, &attr));
  REQUIRE(attr, "Function '%s' has no attr named '%s'.", function_name(func->function), attr_name);
  SCOPED(builder_free) StrBuilder bytes = {0};
  TRY(attr_encode(attr, &bytes));
  return buffer_fill(buffer, &bytes);
}

void TF_FunctionGetAttrValueProto(TF_Function *func, const char *attr_name, TF_Buffer *output_attr_value,
                                  TF_Status *status) {
  report(status, export_attr(func, attr_name, output_attr_value));
}

static Status *set_attr(TF_Function *func, const char *attr_name, const void *proto, size_t proto_len) {
  REQUIRE_GIVEN(func);
  REQUIRE_GIVEN(attr_name);
  Str bytes;
  TRY(client_bytes(proto, proto_len, &bytes));
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  TRY(status_prefix(attr_decode(str_of(attr_name), bytes, &attr), "Unparseable AttrValue proto: "));
  SCOPED(function_release_scoped) Function *changed = NULL;
  TRY(function_with_attr(func->function, attr, &changed));
  SWAP(func->function, changed);
  if (!func->first) func->first = TAKE(changed);
  return OK;
}

void TF_FunctionSetAttrValueProto(TF_Function *func, const char *attr_name, const void *proto,
                                  size_t proto_len, TF_Status *status) {
  report(status, set_attr(func, attr_name, proto, proto_len));
}

static Status *copy_into(TF_Graph *graph, const TF_Function *func, const TF_Function *grad) {
  LOCK_GRAPH(graph);
  REQUIRE(func, "'func' argument to TF_GraphCopyFunction cannot be null");
  FunctionLibrary *library = graph_of(graph)->library;
  TRY(library_add(library, func->function));
  if (!grad) return OK;
  TRY(library_add(library, grad->function));
  return library_set_gradient(library, str_of(function_name(func->function)),
                              str_of(function_name(grad->function)));
}

void TF_GraphCopyFunction(TF_Graph *g, const TF_Function *func, const TF_Function *grad, TF_Status *status) {
  report(status, copy_into(g, func, grad));
}

static Status *remove_from(TF_Graph *graph, const char *func_name) {
  LOCK_GRAPH(graph);
  REQUIRE_GIVEN(func_name);
  return library_remove(graph_of(graph)->library, str_of(func_name));
}

void TF_GraphRemoveFunction(TF_Graph *g, const char *func_name, TF_Status *status) {
  report(status, remove_from(g, func_name));
}

int TF_GraphNumFunctions(TF_Graph *g) { return g ? (int)library_count(graph_of(g)->library) : 0; }

static Status *list_functions(TF_Graph *graph, TF_Function **funcs, int max_func, int *count) {
  REQUIRE_GIVEN(graph);
  REQUIRE_ARRAY(funcs, max_func);
  SCOPED(functions_free) Functions functions = {0};
  TRY(library_list(graph_of(graph)->library, &functions));
  for (; *count < MIN(max_func, (int)functions.count); ++*count)
    TRY(wrap(OK, &(Function *){function_share(functions.items[*count])}, &funcs[*count]));
  return OK;
}

int TF_GraphGetFunctions(TF_Graph *g, TF_Function **funcs, int max_func, TF_Status *status) {
  int count = 0;
  if (!report(status, list_functions(g, funcs, max_func, &count)))
    while (count--) TF_DeleteFunction(TAKE(funcs[count]));
  return MAX(count, 0);
}
