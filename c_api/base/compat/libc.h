// The functions of glibc that the code uses and other C libraries lack. The build includes this in every file
// for those systems, so no source asks for it.
#pragma once

#include <math.h>
#include <string.h>

#define memrchr compat_memrchr
#define strchrnul compat_strchrnul
void *memrchr(const void *memory, int byte, size_t size);
char *strchrnul(const char *text, int c);

#ifdef _WIN32
void *memmem(const void *haystack, size_t size, const void *needle, size_t needle_size);
// No caller reads the sign.
static inline double lgamma_r(double x, int *sign) { return lgamma(x); }
static inline float lgammaf_r(float x, int *sign) { return lgammaf(x); }
#else
#define sincos __sincos
#define sincosf __sincosf
static inline void *mempcpy(void *to, const void *from, size_t size) {
  return (char *)memcpy(to, from, size) + size;
}
#endif
