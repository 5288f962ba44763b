// Searches that glibc has.
#include "base/compat/libc.h"

void *memrchr(const void *memory, int byte, size_t size) {
  const unsigned char *bytes = memory;
  while (size--)
    if (bytes[size] == (unsigned char)byte) return (void *)(bytes + size);
  return NULL;
}

char *strchrnul(const char *text, int c) {
  const char *found = strchr(text, c);
  return (char *)(found ? found : text + strlen(text));
}

#ifdef _WIN32
void *memmem(const void *haystack, size_t size, const void *needle, size_t needle_size) {
  if (!needle_size) return (void *)haystack;
  if (size < needle_size) return NULL;
  const char *end = (const char *)haystack + size - needle_size + 1;
  for (const char *at = haystack; (at = memchr(at, *(const char *)needle, (size_t)(end - at))); at++)
    if (memcmp(at, needle, needle_size) == 0) return (void *)at;
  return NULL;
}
#endif
