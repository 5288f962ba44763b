// Shared libraries, and other things that only the operating system knows.
#pragma once

#include "base/file.h"

// The library stays loaded for the life of the process.
MUST_USE Status *shared_library_open(const char *path, void **library);
// The same, for one that should use its own dependencies even if stock TensorFlow is in the process. Tells
// where that could not be done.
MUST_USE Status *shared_library_open_apart(const char *path, void **library, bool *binds_to_stock);
MUST_USE Status *shared_library_symbol(void *library, const char *name, void **symbol);
// A library of that name or path, if it is loaded already. With NULL, where a plugin's calls would go.
void *shared_library_loaded(const char *name);
void *shared_library_find(void *library, const char *name);  // Or NULL.
// Lets libraries that are opened later take symbols from this one, though they do not name it.
void publish_own_symbols(void);
// The names of the libraries that a file asks for. Fails if it is no shared library of this machine's class.
// Where the loader makes that check itself, and there are no stubs to open, the list stays empty.
MUST_USE Status *shared_library_needs(const char *path, PathList *names);
// TensorFlow's other names, for which there are stubs beside this library. NULL follows the last.
extern const char *const stub_libraries[];
// The folder that holds this library, for mem_free. NULL if it cannot be told.
MUST_USE char *own_library_directory(void);

// The first usable folder of $TEST_TMPDIR, $TMPDIR, $TMP and /tmp. On Windows, the user's own.
const char *temporary_directory(void);
// Whether the host is "localhost" or a loopback address, perhaps in brackets. No name is looked up.
bool host_is_loopback(Str host);
// A TCP port that was free on the loopback interface a moment ago, or -1.
int unused_port(void);
