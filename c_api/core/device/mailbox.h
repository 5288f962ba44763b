// Where senders and receivers of tensors meet, by step and key, in the order in which they come. It serves
// _Send and _Recv, collectives, and the kernels of plugins. All zeros is an empty mailbox.
#pragma once

#include "base/cancel.h"
#include "base/map.h"
#include "base/vec.h"
#include "core/tensor/tensor.h"

typedef struct Mailbox {
  Mutex mutex;
  Condition changed;
  Map queues;  // The oldest message under each step and key.
  VEC(struct AbortedStep) aborted;
} Mailbox;

typedef struct MailKey {
  int64_t step;
  Str name;
} MailKey;

// `error` and `value` are borrowed, and one of them is NULL. It runs once, with no lock held.
typedef void (*Delivery)(void *context, const Status *error, const Tensor *value, bool is_dead);

// A tensor that waits for its receiver or, if `deliver` is set, a receiver that waits for its tensor.
typedef struct Message {
  Mailbox *mailbox;
  struct Message *next;
  Tensor tensor;
  bool is_dead;
  Object *receipt;  // Or NULL. It is released with the message.
  Delivery deliver;
  void *context;
  Str key;  // The step's bytes, and then the name.
} Message;

// Shares the tensor, and the receipt, which may be NULL.
MUST_USE Status *mailbox_send(Mailbox *mailbox, MailKey key, const Tensor *tensor, bool is_dead,
                              Object *receipt);
// Waits for a message, which the caller frees once it has been passed on.
MUST_USE Status *mailbox_receive(Mailbox *mailbox, MailKey key, const Stop *stop, Message **message);
void mailbox_receive_async(Mailbox *mailbox, MailKey key, Delivery deliver, void *context);
void message_free(Message *message);  // Accepts NULL.
DEFINE_SCOPED(Message, message_free)

MUST_USE Object *receipt_new(void);
// Waits until every message with that receipt has been freed.
MUST_USE Status *mailbox_await_receipt(Mailbox *mailbox, Object *receipt, const Stop *stop);

// Drops the step's tensors, and fails its asynchronous receivers. With `is_final`, its later calls fail too.
void mailbox_abort(Mailbox *mailbox, int64_t step, const Status *reason, bool is_final);
void mailbox_free(Mailbox *mailbox);
