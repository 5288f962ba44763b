// Where plugins' kernels pass tensors to each other. Keys belong to one step of one runtime.
#pragma once

#include "runtime/runtime.h"

// `error` and `value` are borrowed, and one of them is NULL. It runs once, with no lock held.
typedef void (*Delivery)(void *context, const Status *error, const Tensor *value, bool is_dead);

MUST_USE Status *mailbox_send(const RunState *run, Str key, const Tensor *value, bool is_dead);
void mailbox_receive(const RunState *run, Str key, Delivery deliver, void *context);
// Fails the step's receivers that are waiting, and with `lasting` all its later calls too.
void mailbox_abort(const RunState *run, const Status *reason, bool lasting);
