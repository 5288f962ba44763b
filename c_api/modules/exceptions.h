// For the modules that are written in C++. Their callers are C, which no exception may reach.
#pragma once

#include <new>

extern "C" {
#include "core/module/module.h"
}

extern const ModuleHost *host;

template <typename Work>
Status *without_exceptions(Work work) {
  try {
    return work();
  } catch (const std::bad_alloc &) {
    return host->out_of_memory();
  }
}
