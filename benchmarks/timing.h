// What the benchmarks in C share. They use only calls that stock TensorFlow has too.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tf_c_api.h>
#include <time.h>

static inline double seconds_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline void require(bool holds, const char *message) {
  if (holds) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static inline void check(const TF_Status *status) {
  require(TF_GetCode(status) == TF_OK, TF_Message(status));
}

// For fewer than 128 threads.
static inline TF_SessionOptions *options_with_threads(int threads, TF_Status *status) {
  const unsigned char config[] = {2 << 3, (unsigned char)threads, 5 << 3,
                                  (unsigned char)threads};  // Intra and inter.
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetConfig(options, config, sizeof config, status);
  check(status);
  return options;
}

static inline int number(const char *text) { return (int)strtol(text, NULL, 10); }

// Unlike getrusage's figure, this does not start from the parent's.
static inline double peak_megabytes(void) {
  FILE *file = fopen("/proc/self/status", "r");
  require(file, "cannot read the process's status");
  char line[256];
  double kilobytes = 0;
  while (fgets(line, sizeof line, file))
    if (strncmp(line, "VmHWM:", 6) == 0) kilobytes = strtod(line + 6, NULL);
  fclose(file);
  return kilobytes / 1024;
}

static inline int ascending(const void *a, const void *b) {
  return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static inline float median(float *values, size_t count) {
  qsort(values, count, sizeof *values, ascending);
  return values[count / 2];
}
