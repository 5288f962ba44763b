#include "runtime/planner/builder.h"

Status *fuse_plan(Builder *builder) { return OK; }
