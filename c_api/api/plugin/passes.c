// Registering graph optimizers and function passes.
#include "runtime/plugin_passes/registry.h"

#include "api/plugin/registration.h"
#include "base/float_mode.h"

typedef struct PluginPass {
  Pass pass;
  Registration registration;
  TP_Optimizer optimizer;
  void (*run_on_function)(void *, const char *, const TF_Buffer *, TF_Buffer *, TF_Status *);
  void *argument;  // Unless the optimizer creates one.
  void (*release)(void *);
} PluginPass;

// Frees what a plugin has put in the buffer, whatever the status.
static Status *take_answer(TF_Buffer *buffer, TF_Status *status, StrBuilder *out) {
  if (!status->error) builder_add(out, buffer_str(buffer));
  if (buffer->data_deallocator) buffer->data_deallocator((void *)buffer->data, buffer->length);
  TRY(status_take(status));
  TRY_ALLOC(!out->failed);
  return OK;
}

static Status *optimize(const Pass *pass, const GraphItem *item, StrBuilder *graph_def) {
  const PluginPass *plugin = (const PluginPass *)pass;
  const TP_Optimizer *optimizer = &plugin->optimizer;
  CLIENT_FLOAT_MODE;
  void *instance = optimizer->create_func ? optimizer->create_func() : plugin->argument;
  TF_Buffer answer = {0};
  TF_Status status = {0};
  optimizer->optimize_func(instance, &(TF_Buffer){item->graph_def.data, item->graph_def.size}, item, &answer,
                           &status);
  Status *error = take_answer(&answer, &status, graph_def);
  if (optimizer->destroy_func) optimizer->destroy_func(instance);
  return error;
}

static Status *rewrite(const Pass *pass, const char *name, Str function_def, StrBuilder *rewritten) {
  const PluginPass *plugin = (const PluginPass *)pass;
  TF_Buffer answer = {0};
  TF_Status status = {0};
  CLIENT_FLOAT_MODE;
  plugin->run_on_function(plugin->argument, name, &(TF_Buffer){function_def.data, function_def.size}, &answer,
                          &status);
  return take_answer(&answer, &status, rewritten);
}

static void destroy(Pass *pass) {
  PluginPass *plugin = (PluginPass *)pass;
  CLIENT_FLOAT_MODE;
  if (plugin->release) plugin->release(plugin->argument);
  mem_free(plugin);
}

static Pass optimizer_pass(const TP_OptimizerConfigs *configs) {
  return (Pass){1, optimize, .destroy = destroy,
                .no_folding = configs && configs->constant_folding == TF_TriState_Off,
                .no_fusion = configs && configs->remapping == TF_TriState_Off};
}

static Pass *pass_of(Registration *registration) {
  return (Pass *)((char *)registration - offsetof(PluginPass, registration));
}

static Status *commit(Registration *registration) { return pass_add(pass_of(registration)); }
static void drop(Registration *registration) { destroy(pass_of(registration)); }

static Status *check_params(const TP_OptimizerRegistrationParams *params) {
  const TP_Optimizer *optimizer = params->optimizer;
  REQUIRE_OR(FAILED_PRECONDITION,
             params->struct_size >= TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE && optimizer &&
                 optimizer->struct_size >= TP_OPTIMIZER_STRUCT_SIZE && params->optimizer_configs &&
                 params->optimizer_configs->struct_size,
             "TF_InitGraph left a struct NULL, or its struct_size too small");
  REQUIRE_OR(FAILED_PRECONDITION, params->major_version == GO_MAJOR,
             "The optimizer is for version %d of the interface, and this library has version %d",
             params->major_version, GO_MAJOR);
  REQUIRE_OR(FAILED_PRECONDITION, params->device_type,
             "'device_type' field in TP_OptimizerRegistrationParams must be set");
  REQUIRE_OR(FAILED_PRECONDITION, optimizer->optimize_func,
             "'optimize_func' field in TP_Optimizer must be set");
  return OK;
}

Status *register_optimizer(void (*init)(TP_OptimizerRegistrationParams *, TF_Status *)) {
  TP_Optimizer optimizer = {TP_OPTIMIZER_STRUCT_SIZE};
  TP_OptimizerConfigs configs = {TP_OPTIMIZER_CONFIGS_STRUCT_SIZE};
  TP_OptimizerRegistrationParams params = {TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE,
                                           NULL,
                                           GO_MAJOR,
                                           GO_MINOR,
                                           GO_PATCH,
                                           NULL,
                                           &configs,
                                           &optimizer};
  TF_Status status = {0};
  init(&params, &status);
  TRY(status_take(&status));
  TRY(check_params(&params));
  if (!text_equal(params.device_type, "CPU")) return OK;
  PluginPass *plugin = NEW(PluginPass);
  TRY_ALLOC(plugin);
  *plugin = (PluginPass){optimizer_pass(params.optimizer_configs), {commit, drop}, *params.optimizer};
  return registration_submit(&plugin->registration, OK);
}

static Status *add_copy(const PluginPass *plugin, Pass **pass) {
  REQUIRE(plugin->optimizer.optimize_func || plugin->run_on_function, "The pass's function is NULL");
  SCOPED(mem_free_scoped) Pass *copy = mem_copy(plugin, sizeof *plugin);
  TRY_ALLOC(copy);
  TRY(pass_add(copy));
  *pass = TAKE(copy);
  return OK;
}

static Pass *publish(const PluginPass *plugin, TF_Status *status) {
  Pass *pass = NULL;
  if (!report(status, add_copy(plugin, &pass)) && plugin->release) plugin->release(plugin->argument);
  return pass;
}

TFC_Pass *TFC_AddGraphOptimizer(void (*optimize_func)(void *arg, const TF_Buffer *graph_def,
                                                      const TF_GrapplerItem *item, TF_Buffer *optimized,
                                                      TF_Status *status),
                                const TP_OptimizerConfigs *configs, void *arg, void (*release)(void *arg),
                                TF_Status *status) {
  return publish(&(PluginPass){optimizer_pass(configs), .optimizer.optimize_func = optimize_func,
                               .argument = arg, .release = release},
                 status);
}

TFC_Pass *TFC_AddFunctionPass(void (*run)(void *arg, const char *name, const TF_Buffer *function_def,
                                          TF_Buffer *rewritten, TF_Status *status),
                              void *arg, void (*release)(void *arg), TF_Status *status) {
  return publish(&(PluginPass){{1, .rewrite = rewrite, .destroy = destroy},
                               .run_on_function = run,
                               .argument = arg,
                               .release = release},
                 status);
}

void TFC_DeletePass(TFC_Pass *pass) {
  if (pass) pass_remove(pass);
}
