// A cache of the buffers that a run has finished with. The most recent goes out first, while it is still in
// the CPU's cache. One thread uses a workspace at a time, between workspace_begin and workspace_end.
#pragma once

#include "core/tensor/buffer.h"

enum { WORKSPACE_SMALL_SIZE = 512 };  // No buffer that it gives is smaller.

typedef struct Workspace Workspace;

MUST_USE Workspace *workspace_new(void);  // NULL without memory.
void workspace_free(Workspace *workspace);

void workspace_begin(Workspace *workspace);
// What stays for the next run is capped in bytes, and goes back to the system if it is not used soon.
void workspace_end(Workspace *workspace);

// Like buffer_new for plain data, but the buffer may be larger than asked. Only `size` bytes may be used.
MUST_USE Buffer *workspace_take(Workspace *workspace, size_t size);
// Drops one reference, and keeps the buffer if that was the last.
void workspace_return(Workspace *workspace, Buffer *buffer);
