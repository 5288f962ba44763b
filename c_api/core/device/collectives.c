#include "core/device/collectives.h"

#include "base/memory.h"

typedef struct Meeting {
  Collectives *collectives;
  MeetingKey key;
  const char *kind;
  int size, arrived, present;
  Status *failure;
  Offer offers[];
} Meeting;

struct Collectives {
  Mutex mutex;
  Condition changed;
  Status *aborted;
  CollectiveTransport *transport;
  Map open;  // The meetings that still lack members.
};

Collectives *collectives_new(void) { return NEW(Collectives); }

void collectives_free(Collectives *collectives) {
  if (!collectives) return;
  status_free(collectives->aborted);
  object_release(collectives->transport);
  map_free(&collectives->open);
  mem_free(collectives);
}

void collectives_connect(Collectives *collectives, CollectiveTransport *transport) {
  SCOPED(object_release_scoped) CollectiveTransport *other = object_share(transport);
  LOCK(&collectives->mutex);
  SWAP(collectives->transport, other);
  status_free(TAKE(collectives->aborted));
}

CollectiveTransport *collectives_transport(Collectives *collectives) {
  LOCK(&collectives->mutex);
  return object_share(collectives->transport);
}

void collectives_abort(Collectives *collectives, Status *reason) {
  SCOPED(object_release_scoped) CollectiveTransport *transport = collectives_transport(collectives);
  if (transport) transport->abort(transport, reason);
  LOCK(&collectives->mutex);
  if (collectives->aborted)
    status_free(reason);
  else
    collectives->aborted = status_prefix(reason, "Collective ops is aborted by: ");
  condition_broadcast(&collectives->changed);
}

static Str key_bytes(const MeetingKey *key) { return (Str){(const char *)key, sizeof *key}; }

static bool is_over(void *context) {
  const Meeting *meeting = context;
  return meeting->arrived == meeting->size || meeting->failure || meeting->collectives->aborted;
}

static bool comes_before(const DeviceName *a, const DeviceName *b) {
  int order = str_compare(a->spec.job, b->spec.job);
  if (order) return order < 0;
  return a->spec.task != b->spec.task ? a->spec.task < b->spec.task : a->spec.index < b->spec.index;
}

static Status *join(Meeting *meeting, int size, const char *kind, const Offer *own) {
  REQUIRE_OR(
      INTERNAL, size == meeting->size && text_equal(kind, meeting->kind),
      "Collective instance %d of group %d is a %s among %d devices, but %s joined it for a %s among %d",
      meeting->key.instance, meeting->key.group, meeting->kind, meeting->size, own->device->text, kind, size);
  int place = meeting->arrived++;
  for (; place && comes_before(own->device, meeting->offers[place - 1].device); place--)
    meeting->offers[place] = meeting->offers[place - 1];
  meeting->offers[place].device = own->device;
  tensor_share(&meeting->offers[place].value, &own->value);
  return OK;
}

static Status *attend(Meeting *meeting, int size, const char *kind, const Offer *own, const Stop *stop) {
  Collectives *collectives = meeting->collectives;
  TRY(join(meeting, size, kind, own));
  TRY(stop_wait(stop, &collectives->mutex, &collectives->changed, is_over, meeting));
  if (meeting->arrived == meeting->size) return OK;
  return status_copy(meeting->failure ? meeting->failure : collectives->aborted);
}

Status *collectives_meet(Collectives *collectives, MeetingKey key, int size, const char *kind,
                         const Offer *own, const Stop *stop, Offer *all) {
  LOCK(&collectives->mutex);
  TRY(status_copy(collectives->aborted));
  Meeting *meeting = map_get(&collectives->open, key_bytes(&key));
  if (!meeting) {
    SCOPED(mem_free_scoped) Meeting *made = mem_zeroed(1, sizeof *made + (size_t)size * sizeof(Offer));
    TRY_ALLOC(made);
    *made = (Meeting){collectives, key, kind, size};
    TRY_ALLOC(map_put(&collectives->open, key_bytes(&made->key), made));
    meeting = TAKE(made);
  }
  meeting->present++;
  Status *status = attend(meeting, size, kind, own, stop);
  if (status && !meeting->failure) meeting->failure = status_copy(status);
  // The first to leave closes it, which frees its key for the next meeting.
  if (map_get(&collectives->open, key_bytes(&key)) == meeting)
    map_remove(&collectives->open, key_bytes(&key));
  condition_broadcast(&collectives->changed);
  for (int i = 0; !status && i < size; i++) {
    all[i].device = meeting->offers[i].device;
    tensor_share(&all[i].value, &meeting->offers[i].value);
  }
  if (--meeting->present) return status;
  for (int i = 0; i < meeting->arrived; i++) tensor_release(&meeting->offers[i].value);
  status_free(meeting->failure);
  mem_free(meeting);
  return status;
}
