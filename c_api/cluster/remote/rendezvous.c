// Passes the tensors of _Send and _Recv nodes within a task and between tasks.
#include "cluster/remote/rendezvous.h"

#include "base/number.h"
#include "core/tensor/tensor_proto.h"

static Status *send_tensor(const Rendezvous *rendezvous, Str key, const Tensor *tensor) {
  const StepRendezvous *step = (const StepRendezvous *)rendezvous;
  return mailbox_send(&step->server->tensors, (MailKey){step->step_id, key}, tensor, !tensor->data, NULL);
}

static Status *take_here(Server *server, int64_t step_id, Str key, const Stop *stop, Tensor *tensor) {
  SCOPED(message_free_scoped) Message *message = NULL;
  TRY(mailbox_receive(&server->tensors, (MailKey){step_id, key}, stop, &message));
  tensor_move(tensor, &message->tensor);
  return OK;
}

static Status *receive_tensor(const Rendezvous *rendezvous, Str key, Str from_device, const Stop *stop,
                              Tensor *tensor) {
  const StepRendezvous *step = (const StepRendezvous *)rendezvous;
  SCOPED(rpc_free) Rpc rpc = {step->server->network, .stop = stop};
  TRY(spec_require(step->spec, from_device, &rpc.task));
  if (rpc.task == step->spec->self) return take_here(step->server, step->step_id, key, stop, tensor);
  PbRecvTensorRequest request = {
      .step_id = step->step_id, .rendezvous_key = key, .request_id = new_request_id()};
  PbRecvTensorResponse reply = {0};
  TRY(RPC_ASK(&rpc, WORKER_SERVICE "RecvTensor", RecvTensorRequest, &request, RecvTensorResponse, &reply));
  REQUIRE_OR(INTERNAL, reply.is_dead || reply.tensor, "%s sent no tensor", rpc.task->name);
  return reply.is_dead ? OK : tensor_from_proto(reply.tensor, tensor);
}

StepRendezvous step_rendezvous(Server *server, const Spec *spec, int64_t step_id) {
  return (StepRendezvous){{send_tensor, receive_tensor}, server, spec, step_id};
}

void step_clean_up(Server *server, int64_t step_id) {
  mailbox_abort(&server->tensors, step_id, &(Status){CANCELLED, "The step has ended"}, false);
}

static Status *check_sender(const Server *server, Str key) {
  Str name = str_cut(&key, ';');
  DeviceSpec wanted;
  uint64_t incarnation;
  REQUIRE(device_spec_parse(name, &wanted) && parse_digits(str_cut(&key, ';'), 16, &incarnation),
          "Invalid rendezvous key");
  const Device *device = device_set_find(&server->host->runtime.devices, &wanted);
  REQUIRE(device, "%.*s is no device of this task", STR_ARGS(name));
  REQUIRE_OR(ABORTED, device->incarnation == incarnation,
             "RecvTensor expects a different device incarnation: %.*s has restarted", STR_ARGS(name));
  return OK;
}

static Status *handle_recv_tensor(Exchange *exchange) {
  READ_REQUEST(RecvTensorRequest, request);
  SCOPED(tensor_release) Tensor tensor = {0};
  PbTensorProto proto = {.dtype = DT_FLOAT,
                         .tensor_shape = &(PbTensorShapeProto){.dim = {&(PbDim){.size = 0}, 1}}};
  TRY(check_sender(exchange->server, request.rendezvous_key));
  TRY(take_here(exchange->server, request.step_id, request.rendezvous_key, exchange->stop, &tensor));
  if (tensor.data) TRY(tensor_to_packed_proto(&tensor, &exchange->arena, &proto));
  return REPLY(RecvTensorResponse, &(PbRecvTensorResponse){.tensor = &proto, .is_dead = !tensor.data});
}

const Method rendezvous_methods[] = {{WORKER_SERVICE "RecvTensor", handle_recv_tensor}, {0}};
