#include "graph/request.h"

Status *request_check_nodes(Graph *graph, const Request *request) {
  for (int i = 0; i < request->num_feeds; i++) TRY(graph_check_port(graph, request->feeds[i]));
  for (int i = 0; i < request->num_fetches; i++) TRY(graph_check_port(graph, request->fetches[i]));
  for (int i = 0; i < request->num_targets; i++) TRY(graph_check_node(graph, request->targets[i]));
  return OK;
}

static Str port_key(const Port *port) {
  return (Str){(const char *)port, offsetof(Port, index) + sizeof(int)};
}

Status *request_check(Graph *graph, const Request *request) {
  REQUIRE(request->num_fetches || request->num_targets,
          "Must specify at least one target to fetch or execute.");
  TRY(request_check_nodes(graph, request));
  SCOPED(map_free) Map fed = {0};
  for (int i = 0; i < request->num_feeds; i++) {
    const Port *feed = &request->feeds[i];
    REQUIRE(!map_get(&fed, port_key(feed)), "Endpoint \"%s:%d\" fed more than once.", feed->node->name,
            feed->index);
    TRY_ALLOC(map_put(&fed, port_key(feed), feed->node));
  }
  for (int i = 0; i < request->num_fetches; i++) {
    const Port *fetch = &request->fetches[i];
    REQUIRE(!map_get(&fed, port_key(fetch)), "%s:%d is both fed and fetched.", fetch->node->name,
            fetch->index);
  }
  return OK;
}

Status *request_check_values(const Request *request, const Tensor *const *values) {
  for (int i = 0; i < request->num_feeds; i++) {
    Port feed = request->feeds[i];
    DType expected = dtype_base(port_type(feed));
    REQUIRE(values[i]->dtype == expected, "Expects arg[%d] to be %s but %s is provided (for %s:%d)", i,
            dtype_name(expected), dtype_name(values[i]->dtype), feed.node->name, feed.index);
  }
  return OK;
}

Status *request_keep(Request *request, Arena *arena) {
  request->feeds = arena_copy(arena, request->feeds, (size_t)request->num_feeds * sizeof(Port));
  request->fetches = arena_copy(arena, request->fetches, (size_t)request->num_fetches * sizeof(Port));
  request->targets = arena_copy(arena, request->targets, (size_t)request->num_targets * sizeof(Node *));
  TRY_ALLOC(request->feeds && request->fetches && request->targets);
  return OK;
}

void request_key(const Request *request, StrBuilder *key) {
  builder_append(key, (int[]){request->num_feeds, request->num_fetches}, 2 * sizeof(int));
  for (int i = 0; i < request->num_feeds; i++) builder_add(key, port_key(&request->feeds[i]));
  for (int i = 0; i < request->num_fetches; i++) builder_add(key, port_key(&request->fetches[i]));
  builder_append(key, request->targets, (size_t)request->num_targets * sizeof(Node *));
}
