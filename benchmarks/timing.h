// What the benchmarks in C share. They use only calls that stock TensorFlow has too.
#pragma once

#include <stdio.h>
#include <stdlib.h>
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
