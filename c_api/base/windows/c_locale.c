// Switches one thread to the C locale's numbers and back.
#include "base/c_locale.h"

#include <locale.h>
#include <wchar.h>

#include "base/memory.h"

typedef struct Previous {
  int scope;  // Whether the thread had a locale of its own.
  wchar_t name[];
} Previous;

void *c_locale_enter(void) {
  if (localeconv()->decimal_point[0] == '.') return NULL;
  int scope = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
  const wchar_t *name = _wsetlocale(LC_NUMERIC, NULL);
  Previous *previous = mem_alloc(sizeof *previous + (wcslen(name) + 1) * sizeof *name);
  if (previous) {
    previous->scope = scope;
    wcscpy(previous->name, name);
  }
  _wsetlocale(LC_NUMERIC, L"C");
  return previous;
}

void c_locale_leave(void **entered) {
  Previous *previous = *entered;
  if (!previous) return;
  _wsetlocale(LC_NUMERIC, previous->name);
  _configthreadlocale(previous->scope);
  mem_free(previous);
}
