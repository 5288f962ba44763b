// Tensors that wait, under a key, for whoever will pull them. All zeros is an empty mailbox.
#pragma once

#include "base/cancel.h"
#include "base/map.h"
#include "core/tensor/tensor.h"

typedef struct Mailbox {
  Mutex mutex;
  Condition changed;
  Map waiting;  // The oldest letter of each key.
} Mailbox;

typedef struct Letter {
  Mailbox *mailbox;
  struct Letter *next;
  Tensor tensor;    // None for a dead value.
  Object *receipt;  // Or NULL. It is released with the letter.
  Str key;
} Letter;

// Shares the tensor and the receipt.
MUST_USE Status *mailbox_put(Mailbox *mailbox, Str key, const Tensor *tensor, Object *receipt);
// Waits for a letter, which the caller frees once it has been passed on.
MUST_USE Status *mailbox_take(Mailbox *mailbox, Str key, const Stop *stop, Letter **letter);
void letter_free(Letter *letter);  // Accepts NULL.
DEFINE_SCOPED(Letter, letter_free)
// Waits until the caller alone holds the receipt.
MUST_USE Status *mailbox_await_receipt(Mailbox *mailbox, Object *receipt, const Stop *stop);
MUST_USE Object *receipt_new(void);
// Drops the letters whose keys begin so.
void mailbox_drop(Mailbox *mailbox, const char *prefix);
void mailbox_free(Mailbox *mailbox);
