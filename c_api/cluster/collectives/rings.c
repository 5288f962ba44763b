// How a collective's data moves: round a ring for reductions and gatherings, and down a tree for broadcasts.
// A member offers a buffer under a key, and its neighbour pulls it. The keys and the chunks are TensorFlow's.
#include <stdio.h>

#include "cluster/collectives/groups.h"

enum { CHUNK_ALIGNMENT = 64, KEY_SIZE = 96, HEALTH_PERIOD_MS = 1000 };
enum { OPTIONS_FIELD = 4, TYPE_URL_FIELD = 1, VALUE_FIELD = 2, CONTENT_FIELD = 1 };

// Elements of a tensor.
typedef struct Span {
  int64_t first, count;
} Span;

typedef struct Transfers {
  const MemberRun *run;
  Object *receipt;
  VEC(const ClusterTask *) readers;  // Of what this member has offered.
} Transfers;

static void transfers_free(Transfers *transfers) {
  object_release(transfers->receipt);
  vec_free(&transfers->readers);
}

typedef struct Key {
  char text[KEY_SIZE];
} Key;

static Key key_of(const MemberRun *run, int first, int second, int third) {
  Key key;
  MeetingKey meeting = run->collective->key;
  (void)snprintf(key.text, sizeof key.text, "%d:%d:0:0:%d:%d:%d", meeting.group, meeting.instance, first,
                 second, third);
  return key;
}

static Status *offer(Transfers *transfers, Key key, const Tensor *tensor, Span span, int reader) {
  const MemberRun *run = transfers->run;
  const ClusterTask *task = run->group->members[reader].task;
  if (!span.count) return OK;
  if (!transfers->readers.count || VEC_LAST(&transfers->readers) != task)
    TRY_ALLOC(VEC_PUSH(&transfers->readers, task));
  SCOPED(tensor_release) Tensor view = {0};
  tensor_view(&view, tensor, span.first, &SHAPE(span.count));
  return mailbox_send(&run->groups->buffers, (MailKey){.name = str_of(key.text)}, &view, false,
                      transfers->receipt);
}

// The reply holds the bytes in one chunk, or in many.
static Status *unpack_reply(Str reply, char *into, size_t size) {
  Str chunks = wire_find_bytes(wire_find_bytes(reply, OPTIONS_FIELD), VALUE_FIELD);
  size_t filled = 0;
  for (WireField field; wire_next(&chunks, &field) && field.bytes.size <= size - filled;
       filled += field.bytes.size)
    if (field.bytes.size) memcpy(into + filled, field.bytes.data, field.bytes.size);
  REQUIRE_OR(INTERNAL, filled == size && !chunks.size,
             "RecvBuf did not return the %zu bytes that were asked for", size);
  return OK;
}

static Status *take_buffer(Groups *groups, Str key, size_t size, const Stop *stop, Message **message) {
  TRY(mailbox_receive(&groups->buffers, (MailKey){.name = key}, stop, message));
  REQUIRE_OR(INTERNAL, tensor_bytes(&(*message)->tensor) == size,
             "Tensor Size Mismatch: %zu bytes were asked for, but the buffer has %zu", size,
             tensor_bytes(&(*message)->tensor));
  return OK;
}

// Fills that part of the output.
static Status *pull(const MemberRun *run, Key key, Span span, int from) {
  const Tensor *output = run->collective->output;
  const Member *source = &run->group->members[from];
  size_t size = (size_t)span.count * dtype_size(output->dtype);
  if (!size) return OK;
  if (source->task == run->groups->spec->self) {
    SCOPED(message_free_scoped) Message *message = NULL;
    TRY(take_buffer(run->groups, str_of(key.text), size, run->stop, &message));
    memcpy(tensor_at(output, span.first), message->tensor.data, size);
    return OK;
  }
  SCOPED(rpc_free) Rpc rpc = {run->groups->network, source->task, run->stop};
  PbRecvBufRequest request = {.key = str_of(key.text),
                              .num_bytes = (int64_t)size,
                              .src_device = str_of(source->name),
                              .dst_device = str_of(run->group->members[run->rank].name),
                              .request_id = new_request_id(),
                              .src_incarnation = source->incarnation};
  TRY(RPC_TELL(&rpc, WORKER_SERVICE "RecvBuf", RecvBufRequest, &request));
  return unpack_reply(builder_str(&rpc.reply), tensor_at(output, span.first), size);
}

static Span chunk_of(const MemberRun *run, int chunk) {
  const Tensor *output = run->collective->output;
  int64_t total = tensor_count(output), width = (int64_t)dtype_size(output->dtype),
          length = ceil_div(total, run->group->size);
  if (run->collective->kind == COLLECTIVE_REDUCE)
    length = (length * width / CHUNK_ALIGNMENT + 1) * CHUNK_ALIGNMENT / width;
  int64_t first = MIN(chunk * length, total);
  return (Span){first, MIN(length, total - first)};
}

static int around(const MemberRun *run, int rank) { return (rank + 2 * run->group->size) % run->group->size; }

// In each step a member offers the chunk that it has just got, beginning with `chunk`, and pulls the one
// before.
static Status *ring_pass(Transfers *transfers, int pass, int chunk, bool merges) {
  const MemberRun *run = transfers->run;
  const Collective *collective = run->collective;
  int before = around(run, run->rank - 1);
  for (int step = 0; step < run->group->size - 1; step++) {
    const Tensor *source = merges && !step ? collective->input : collective->output;
    TRY(offer(transfers, key_of(run, pass, chunk, run->rank), source, chunk_of(run, chunk),
              around(run, run->rank + 1)));
    chunk = around(run, chunk - 1);
    Span span = chunk_of(run, chunk);
    void *total = tensor_at(collective->output, span.first);
    TRY(pull(run, key_of(run, pass, chunk, before), span, before));
    if (merges) collective->merge(total, tensor_at(collective->input, span.first), total, span.count);
  }
  return OK;
}

static Status *reduce(Transfers *transfers) {
  const MemberRun *run = transfers->run;
  const Collective *collective = run->collective;
  Tensor *output = collective->output;
  if (run->group->size == 1) memcpy(output->data, collective->input->data, tensor_bytes(output));
  TRY(ring_pass(transfers, 0, run->rank, true));
  int finished = around(run, run->rank + 1);
  Span span = chunk_of(run, finished);
  if (collective->finish)
    collective->finish(output->dtype, tensor_at(output, span.first), span.count, run->group->size);
  return ring_pass(transfers, 1, finished, false);
}

static Status *gather(Transfers *transfers) {
  const MemberRun *run = transfers->run;
  const Collective *collective = run->collective;
  memcpy(tensor_at(collective->output, chunk_of(run, run->rank).first), collective->input->data,
         tensor_bytes(collective->input));
  return ring_pass(transfers, 0, run->rank, false);
}

// Some of the group's ranks, and the place among them of the one that has the data.
typedef struct Tree {
  int number, count, root;
  int *ranks;
} Tree;

static int parent_of(const Tree *tree, int place) {
  if (tree->root == 0) return (place - 1) / 2;
  return place < 2 ? tree->root : place / 2 - 1;
}

static Status *tree_pass(Transfers *transfers, const Tree *tree) {
  const MemberRun *run = transfers->run;
  const Tensor *output = run->collective->output;
  Span all = {0, tensor_count(output)};
  int own = 0;
  while (own < tree->count && tree->ranks[own] != run->rank) own++;
  if (own == tree->count) return OK;
  int parent = parent_of(tree, own);
  if (own != tree->root) TRY(pull(run, key_of(run, tree->number, parent, own), all, tree->ranks[parent]));
  for (int child = 0; child < tree->count; child++)
    if (child != tree->root && parent_of(tree, child) == own)
      TRY(offer(transfers, key_of(run, tree->number, own, child), output, all, tree->ranks[child]));
  return OK;
}

// One tree joins a device of each task, and then each task has a tree of its own.
static Status *broadcast(Transfers *transfers) {
  const MemberRun *run = transfers->run;
  const Member *members = run->group->members;
  int size = run->group->size;
  SCOPED(mem_free_scoped) int *ranks = NEW_ARRAY(int, 2 * size);
  TRY_ALLOC(ranks);
  Tree tasks = {.ranks = ranks}, devices = {.ranks = ranks + size};
  for (int rank = 0; rank < size; rank++) {
    if (!rank || members[rank].task != members[rank - 1].task) tasks.ranks[tasks.count++] = rank;
    if (rank == run->source_rank) {
      tasks.root = tasks.count - 1;
      tasks.ranks[tasks.root] = rank;
    }
    if (members[rank].task != members[run->rank].task) continue;
    if (rank == run->source_rank) devices.root = devices.count;
    devices.ranks[devices.count++] = rank;
    devices.number = tasks.count;
  }
  if (tasks.count == 1) devices.number = 0;
  const Collective *collective = run->collective;
  REQUIRE_OR(INTERNAL, (run->rank == run->source_rank) == (collective->input != NULL),
             "The source of broadcast %d has changed", collective->key.instance);
  if (collective->input)
    memcpy(collective->output->data, collective->input->data, tensor_bytes(collective->output));
  TRY(tree_pass(transfers, &tasks));
  return tree_pass(transfers, &devices);
}

// The first failure of a reader. One that is slow to answer gets the whole peer timeout.
static Status *check_readers(const Transfers *transfers) {
  const MemberRun *run = transfers->run;
  VEC_EACH (reader, &transfers->readers) {
    Stop period = {.deadline_ns = deadline_after_ms(HEALTH_PERIOD_MS), .outer = run->stop};
    SCOPED(status_free_scoped) Status *status = groups_check_peer(run->groups, *reader, &period);
    if (!status) continue;
    TRY(status->code == DEADLINE_EXCEEDED ? network_probe(run->groups->network, *reader, run->stop)
                                          : TAKE(status));
  }
  return OK;
}

// Nothing else would tell a member that only waits to be read from that its reader has died or frozen. A
// reader may also have finished and gone, so its failure counts only if the buffers are still unread a period
// later.
static Status *await_readers(Transfers *transfers) {
  const MemberRun *run = transfers->run;
  SCOPED(status_free_scoped) Status *failure = OK;
  for (;;) {
    Stop period = {.deadline_ns = deadline_after_ms(HEALTH_PERIOD_MS), .outer = run->stop};
    Status *status = mailbox_await_receipt(&run->groups->buffers, transfers->receipt, &period);
    if (!status || status->code != DEADLINE_EXCEEDED) return status;
    status_free(status);
    TRY(stop_check(run->stop));
    TRY(TAKE(failure));
    failure = check_readers(transfers);
  }
}

Status *member_run(const MemberRun *run) {
  Status *(*const moves[])(Transfers *) = {
      [COLLECTIVE_REDUCE] = reduce, [COLLECTIVE_BROADCAST] = broadcast, [COLLECTIVE_GATHER] = gather};
  SCOPED(transfers_free) Transfers transfers = {run, receipt_new()};
  TRY_ALLOC(transfers.receipt);
  TRY(moves[run->collective->kind](&transfers));
  return await_readers(&transfers);
}

static size_t varint_size(size_t value) { return value < 0x80 ? 1 : 1 + varint_size(value >> 7); }
static size_t field_size(size_t payload) { return 1 + varint_size(payload) + payload; }

static void begin_field(StrBuilder *out, uint32_t number, size_t payload) {
  wire_add_varint(out, number << 3 | WIRE_BYTES);
  wire_add_varint(out, payload);
}

Status *handle_recv_buf(Exchange *exchange) {
  READ_REQUEST(RecvBufRequest, request);
  Groups *groups = server_share(exchange->server, &exchange->server->groups);
  exchange->held = &groups->transport.object;
  DeviceSpec wanted;
  const Device *device = device_spec_parse(request.src_device, &wanted)
                             ? device_set_find(&exchange->server->host->runtime.devices, &wanted)
                             : NULL;
  REQUIRE_OR(FAILED_PRECONDITION, device && device->incarnation == request.src_incarnation,
             "RecvBuf expects another incarnation of %.*s: this task has restarted",
             STR_ARGS(request.src_device));
  Stop stop = {&groups->aborted, NO_DEADLINE, exchange->stop};
  size_t size = (size_t)request.num_bytes;
  TRY(stop_check(&stop));
  TRY(take_buffer(groups, request.key, size, &stop, &exchange->body));
  Str type_url = str_of("type.googleapis.com/tensorflow.RecvBufRespExtra");
  begin_field(&exchange->reply, OPTIONS_FIELD, field_size(type_url.size) + field_size(field_size(size)));
  wire_write_bytes(&exchange->reply, TYPE_URL_FIELD, type_url);
  begin_field(&exchange->reply, VALUE_FIELD, field_size(size));
  begin_field(&exchange->reply, CONTENT_FIELD, size);
  return OK;
}
