// A queue for each key, which holds either tensors or receivers.
#include "core/device/mailbox.h"

#include "base/memory.h"

typedef struct AbortedStep {
  int64_t step;
  Status *reason;
} AbortedStep;

static Message *message_new(Mailbox *mailbox, MailKey key) {
  size_t size = sizeof key.step + key.name.size;
  Message *message = mem_zeroed(1, sizeof *message + size);
  if (!message) return NULL;
  char *bytes = (char *)(message + 1);
  memcpy(bytes, &key.step, sizeof key.step);
  if (key.name.size) memcpy(bytes + sizeof key.step, key.name.data, key.name.size);
  message->mailbox = mailbox;
  message->key = (Str){bytes, size};
  return message;
}

void message_free(Message *message) {
  if (!message) return;
  tensor_release(&message->tensor);
  if (message->receipt) {
    LOCK(&message->mailbox->mutex);
    object_release(message->receipt);
    condition_broadcast(&message->mailbox->changed);
  }
  mem_free(message);
}

// With the mutex, as are the next two.
static const Status *abort_reason(const Mailbox *mailbox, int64_t step) {
  VEC_EACH (aborted, &mailbox->aborted)
    if (aborted->step == step) return aborted->reason;
  return NULL;
}

static Status *dequeue(Mailbox *mailbox, Message *oldest, Message **taken) {
  if (oldest->next)
    TRY_ALLOC(map_put(&mailbox->queues, oldest->next->key, oldest->next));
  else
    map_remove(&mailbox->queues, oldest->key);
  *taken = oldest;
  return OK;
}

static Status *enqueue(Mailbox *mailbox, Message *message) {
  Message *last = map_get(&mailbox->queues, message->key);
  while (last && last->next) last = last->next;
  if (last)
    last->next = message;
  else
    TRY_ALLOC(map_put(&mailbox->queues, message->key, message));
  condition_broadcast(&mailbox->changed);
  return OK;
}

// Takes out the message's counterpart, or else takes the message and queues it.
static Status *post(Mailbox *mailbox, int64_t step, Message **message, Message **counterpart) {
  LOCK(&mailbox->mutex);
  TRY(status_copy(abort_reason(mailbox, step)));
  Message *oldest = map_get(&mailbox->queues, (*message)->key);
  if (oldest && !oldest->deliver != !(*message)->deliver) return dequeue(mailbox, oldest, counterpart);
  TRY(enqueue(mailbox, *message));
  *message = NULL;
  return OK;
}

Status *mailbox_send(Mailbox *mailbox, MailKey key, const Tensor *tensor, bool is_dead, Object *receipt) {
  SCOPED(message_free_scoped) Message *message = message_new(mailbox, key), *receiver = NULL;
  TRY_ALLOC(message);
  tensor_share(&message->tensor, tensor);
  message->is_dead = is_dead;
  message->receipt = object_share(receipt);
  TRY(post(mailbox, key.step, &message, &receiver));
  if (receiver) receiver->deliver(receiver->context, OK, tensor, is_dead);
  return OK;
}

void mailbox_receive_async(Mailbox *mailbox, MailKey key, Delivery deliver, void *context) {
  SCOPED(message_free_scoped) Message *receiver = message_new(mailbox, key), *sent = NULL;
  if (receiver) {
    receiver->deliver = deliver;
    receiver->context = context;
  }
  SCOPED(status_free_scoped)
  Status *status = receiver ? post(mailbox, key.step, &receiver, &sent) : out_of_memory();
  if (status) deliver(context, status, NULL, false);
  if (sent) deliver(context, OK, &sent->tensor, sent->is_dead);
}

typedef struct Wanted {
  const Mailbox *mailbox;
  int64_t step;
  Str key;
} Wanted;

static bool is_answered(void *context) {
  const Wanted *wanted = context;
  const Message *oldest = map_get(&wanted->mailbox->queues, wanted->key);
  return (oldest && !oldest->deliver) || abort_reason(wanted->mailbox, wanted->step);
}

Status *mailbox_receive(Mailbox *mailbox, MailKey key, const Stop *stop, Message **message) {
  SCOPED(message_free_scoped) Message *pattern = message_new(mailbox, key);
  TRY_ALLOC(pattern);
  LOCK(&mailbox->mutex);
  Wanted wanted = {.mailbox = mailbox, .step = key.step, .key = pattern->key};
  TRY(stop_wait(stop, &mailbox->mutex, &mailbox->changed, is_answered, &wanted));
  TRY(status_copy(abort_reason(mailbox, key.step)));
  return dequeue(mailbox, map_get(&mailbox->queues, pattern->key), message);
}

Object *receipt_new(void) {
  static const ObjectType type = {"receipt", sizeof(Object)};
  return object_new(&type);
}

static bool is_delivered(void *receipt) { return ref_is_unique(&((Object *)receipt)->refs); }

Status *mailbox_await_receipt(Mailbox *mailbox, Object *receipt, const Stop *stop) {
  LOCK(&mailbox->mutex);
  return stop_wait(stop, &mailbox->mutex, &mailbox->changed, is_delivered, receipt);
}

// Moves queues to one list, so that their receivers can be called with no lock held.
typedef struct Removal {
  const int64_t *step;  // NULL for every step.
  Message **list;
} Removal;

static bool move_to_list(void *value, const void *context) {
  const Removal *removal = context;
  Message *first = value, *last = first;
  if (removal->step && memcmp(first->key.data, removal->step, sizeof *removal->step) != 0) return false;
  while (last->next) last = last->next;
  last->next = *removal->list;
  *removal->list = first;
  return true;
}

static void fail_all(Message *list, const Status *reason) {
  while (list) {
    SCOPED(message_free_scoped) Message *message = list;
    list = message->next;
    if (message->deliver) message->deliver(message->context, reason, NULL, false);
  }
}

void mailbox_abort(Mailbox *mailbox, int64_t step, const Status *reason, bool is_final) {
  Message *removed = NULL;
  mutex_lock(&mailbox->mutex);
  if (is_final && !abort_reason(mailbox, step) && VEC_PUSH(&mailbox->aborted, (AbortedStep){step})) {
    VEC_LAST(&mailbox->aborted).reason = status_copy(reason);
    condition_broadcast(&mailbox->changed);
  }
  map_remove_if(&mailbox->queues, move_to_list, &(Removal){&step, &removed});
  mutex_unlock(&mailbox->mutex);
  fail_all(removed, reason);
}

void mailbox_free(Mailbox *mailbox) {
  Message *removed = NULL;
  map_remove_if(&mailbox->queues, move_to_list, &(Removal){NULL, &removed});
  fail_all(removed, &(Status){CANCELLED, "The session or context has ended"});
  map_free(&mailbox->queues);
  VEC_EACH (aborted, &mailbox->aborted) status_free(aborted->reason);
  vec_free(&mailbox->aborted);
}
