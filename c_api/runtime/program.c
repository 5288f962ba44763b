#include "runtime/program.h"

Status *program_for_node(Runtime *runtime, const Node *node, Program **program) {
  return fail(UNIMPLEMENTED, "%s needs a plan, and there is no planner", node->op);
}
void program_free(Program *program) {}
Status *program_run(Program *program, Run *run, const Tensor *const *arguments, Tensor *results,
                    const DeviceName **devices) {
  return fail(UNIMPLEMENTED, "There is no planner");
}
bool program_may_call(Program *program, const char *function) { return false; }
