// Switches one thread to the C locale and back.
#include "base/c_locale.h"

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "base/sync.h"

static locale_t c_locale;
static void make_c_locale(void) { c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); }

void *c_locale_enter(void) {
  static Once once;
  run_once(&once, make_c_locale);
  return uselocale(c_locale);
}

void c_locale_leave(void **previous) { uselocale(*previous); }
