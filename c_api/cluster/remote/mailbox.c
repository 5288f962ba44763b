#include "cluster/remote/mailbox.h"

#include "base/memory.h"

static void discard(Letter *letter) {
  tensor_release(&letter->tensor);
  object_release(letter->receipt);
  mem_free(letter);
}

Status *mailbox_put(Mailbox *mailbox, Str key, const Tensor *tensor, Object *receipt) {
  SCOPED(mem_free_scoped) Letter *letter = mem_zeroed(1, sizeof *letter + key.size);
  TRY_ALLOC(letter);
  *letter = (Letter){mailbox, .key = {memcpy(letter + 1, key.data, key.size), key.size}};
  LOCK(&mailbox->mutex);
  Letter *last = map_get(&mailbox->waiting, key);
  while (last && last->next) last = last->next;
  if (last)
    last->next = letter;
  else
    TRY_ALLOC(map_put(&mailbox->waiting, letter->key, letter));
  tensor_share(&letter->tensor, tensor);
  TAKE(letter)->receipt = object_share(receipt);
  condition_broadcast(&mailbox->changed);
  return OK;
}

static bool has_come(void *context) {
  const Letter *wanted = context;
  return map_get(&wanted->mailbox->waiting, wanted->key);
}

Status *mailbox_take(Mailbox *mailbox, Str key, const Stop *stop, Letter **letter) {
  LOCK(&mailbox->mutex);
  TRY(stop_wait(stop, &mailbox->mutex, &mailbox->changed, has_come, &(Letter){mailbox, .key = key}));
  Letter *oldest = map_get(&mailbox->waiting, key);
  if (oldest->next)
    TRY_ALLOC(map_put(&mailbox->waiting, oldest->next->key, oldest->next));
  else
    map_remove(&mailbox->waiting, key);
  *letter = oldest;
  return OK;
}

void letter_free(Letter *letter) {
  if (!letter) return;
  Mailbox *mailbox = letter->mailbox;
  LOCK(&mailbox->mutex);
  if (letter->receipt) condition_broadcast(&mailbox->changed);
  discard(letter);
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

static bool discard_if_under(void *value, const void *prefix) {
  Letter *letter = value;
  if (!str_starts_with(letter->key, prefix)) return false;
  for (Letter *next; letter; letter = next) {
    next = letter->next;
    discard(letter);
  }
  return true;
}

void mailbox_drop(Mailbox *mailbox, const char *prefix) {
  LOCK(&mailbox->mutex);
  map_remove_if(&mailbox->waiting, discard_if_under, prefix);
}

void mailbox_free(Mailbox *mailbox) {
  mailbox_drop(mailbox, "");
  map_free(&mailbox->waiting);
}
