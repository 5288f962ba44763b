#include "plugin/mailbox.h"

typedef enum NoteKind { SENT, AWAITED, ABORTED_STEP } NoteKind;

typedef struct Note {
  struct Note *next;
  NoteKind kind;
  int64_t step;
  Tensor value;
  bool is_dead;
  Status *reason;
  Delivery deliver;
  void *context;
  size_t key_size;
  char key[];
} Note;

// The runtime's mutex guards it.
typedef struct Mailbox {
  Object object;
  Note *notes;  // Oldest first.
} Mailbox;

static void note_free(Note *note) {
  tensor_release(&note->value);
  status_free(note->reason);
  mem_free(note);
}
DEFINE_SCOPED(Note, note_free)

static Note *note_new(NoteKind kind, const RunState *run, Str key) {
  Note *note = mem_zeroed(1, sizeof *note + key.size);
  if (!note) return NULL;
  *note = (Note){.kind = kind, .step = run->step_id, .key_size = key.size};
  memcpy(note->key, key.data, key.size);
  return note;
}

static Note *unlink_note(Note **link) {
  Note *note = *link;
  *link = TAKE(note->next);
  return note;
}

static void fail_notes(Note **notes, const Status *reason) {
  while (*notes) {
    SCOPED(note_free_scoped) Note *note = unlink_note(notes);
    if (note->kind == AWAITED) note->deliver(note->context, reason, NULL, false);
  }
}

static void destroy(Object *object) {
  fail_notes(&((Mailbox *)object)->notes, &(Status){CANCELLED, "The session or context has ended"});
}

static const ObjectType mailbox_type = {"mailbox", sizeof(Mailbox), destroy};

// Takes out the note's counterpart, or else takes the note and keeps it.
static Status *post(const RunState *run, Note **note, Note **counterpart) {
  Runtime *runtime = run->runtime;
  TRY_ALLOC(*note);
  LOCK(&runtime->mutex);
  if (!runtime->mailbox) TRY_ALLOC(runtime->mailbox = object_new(&mailbox_type));
  Str key = {(*note)->key, (*note)->key_size};
  Note **link = &((Mailbox *)runtime->mailbox)->notes;
  for (; *link; link = &(*link)->next) {
    const Note *other = *link;
    if (other->step != run->step_id) continue;
    TRY(status_copy(other->reason));
    if ((*note)->kind == ABORTED_STEP || other->kind == (*note)->kind ||
        !str_equal(key, (Str){other->key, other->key_size}))
      continue;
    *counterpart = unlink_note(link);
    return OK;
  }
  *link = TAKE(*note);
  return OK;
}

Status *mailbox_send(const RunState *run, Str key, const Tensor *value, bool is_dead) {
  SCOPED(note_free_scoped) Note *note = note_new(SENT, run, key), *receiver = NULL;
  TRY_ALLOC(note);
  tensor_share(&note->value, value);
  note->is_dead = is_dead;
  TRY(post(run, &note, &receiver));
  if (receiver) receiver->deliver(receiver->context, OK, value, is_dead);
  return OK;
}

void mailbox_receive(const RunState *run, Str key, Delivery deliver, void *context) {
  SCOPED(note_free_scoped) Note *note = note_new(AWAITED, run, key), *sent = NULL;
  if (note) {
    note->deliver = deliver;
    note->context = context;
  }
  SCOPED(status_free_scoped) Status *status = post(run, &note, &sent);
  if (status || sent) deliver(context, status, sent ? &sent->value : NULL, sent && sent->is_dead);
}

static Note *take_pending(const RunState *run) {
  LOCK(&run->runtime->mutex);
  Mailbox *mailbox = (Mailbox *)run->runtime->mailbox;
  Note *taken = NULL, **end = &taken;
  for (Note **link = mailbox ? &mailbox->notes : NULL; link && *link;) {
    if ((*link)->step == run->step_id && (*link)->kind != ABORTED_STEP) {
      *end = unlink_note(link);
      end = &(*end)->next;
    } else {
      link = &(*link)->next;
    }
  }
  return taken;
}

void mailbox_abort(const RunState *run, const Status *reason, bool lasting) {
  if (lasting) {
    SCOPED(note_free_scoped) Note *note = note_new(ABORTED_STEP, run, str_of(""));
    if (note) note->reason = status_copy(reason);
    status_free(post(run, &note, &(Note *){0}));
  }
  Note *pending = take_pending(run);
  fail_notes(&pending, reason);
}
