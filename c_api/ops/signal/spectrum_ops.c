// Spectrograms, and mel-frequency cepstral coefficients.
#include <math.h>

#include "compute/signal/fft.h"
#include "core/op/run_time_checks.h"
#include "ops/nn/bridge.h"

enum { BLOCK_SAMPLES = 1 << 18 };

static int64_t transform_length(int64_t window) {
  return (int64_t)1 << (64 - __builtin_clzll((uint64_t)window - 1));
}

static Status *shape_spectrogram(OpContext *ctx) {
  int64_t window = attr_int(ctx->attrs, "window_size"), stride = attr_int(ctx->attrs, "stride");
  REQUIRE(window > 1 && window <= INT32_MAX, "window_size must be above 1 and fit 32 bits, but is %jd",
          window);
  REQUIRE(stride > 0, "stride must be positive, but is %jd", stride);
  TRY(require_rank(ctx, 0, 2));
  int64_t samples = tensor_dim(IN(0), 0);
  int64_t slices = samples == UNKNOWN ? UNKNOWN : samples < window ? 0 : 1 + (samples - window) / stride;
  *OUT_SHAPE(0) = SHAPE(tensor_dim(IN(0), 1), slices, transform_length(window) / 2 + 1);
  return OK;
}

static Status *run_spectrogram(OpContext *ctx) {
  int64_t size = attr_int(ctx->attrs, "window_size"), stride = attr_int(ctx->attrs, "stride");
  int64_t channels = tensor_dim(OUT(0), 0), slices = tensor_dim(OUT(0), 1), bins = tensor_dim(OUT(0), 2);
  int64_t rows = channels * slices, block = MIN(rows, MAX(1, BLOCK_SAMPLES / size));
  double *window = SCRATCH(double, size), *frames = SCRATCH(double, (block * size));
  double *spectra = SCRATCH(double, 2 * block * bins);
  TRY_ALLOC(window && frames && spectra);
  for (int64_t i = 0; i < size; i++) window[i] = 0.5 - 0.5 * cos(2 * M_PI * (double)i / (double)size);
  bool squares = attr_bool(ctx->attrs, "magnitude_squared");
  OpHost host = op_host(ctx, NULL);
  for (int64_t first = 0; first < rows; first += block) {
    int64_t count = MIN(block, rows - first);
    for (int64_t row = 0; row < count; row++) {
      const float *audio =
          tensor_at(IN(0), (first + row) % slices * stride * channels + (first + row) / slices);
      for (int64_t i = 0; i < size; i++) frames[row * size + i] = audio[i * channels] * window[i];
    }
    TRY_ALLOC(fft_run(&host.host, &(Fft){.outer = count,
                                         .length = transform_length(size),
                                         .inner = 1,
                                         .inverse = false,
                                         .input = {frames, true, true, size, size},
                                         .output = {spectra, true, false, bins, bins}}));
    float *out = tensor_at(OUT(0), first * bins);
    for (int64_t i = 0; i < count * bins; i++)
      out[i] = (float)(spectra[2 * i] * spectra[2 * i] + spectra[2 * i + 1] * spectra[2 * i + 1]);
    if (!squares) floats_unary(UNARY_SQRT, out, out, count * bins);
  }
  return OK;
}

static Status *shape_cepstrum(OpContext *ctx) {
  TRY(shape_with_rank(ctx, 0, 3, OUT_SHAPE(0)));
  TRY(require_rank(ctx, 1, 0));
  int64_t bands = attr_int(ctx->attrs, "filterbank_channel_count");
  int64_t count = OUT_SHAPE(0)->dims[2] = attr_int(ctx->attrs, "dct_coefficient_count");
  float lowest = attr_float(ctx->attrs, "lower_frequency_limit");
  REQUIRE_AT_RUN_TIME(count > 0 && count <= bands && bands < INT32_MAX,
                      "dct_coefficient_count (%jd) must be between 1 and filterbank_channel_count (%jd)",
                      count, bands);
  REQUIRE_AT_RUN_TIME(lowest >= 0 && attr_float(ctx->attrs, "upper_frequency_limit") > lowest,
                      "The frequency limits must not be negative, and the upper must be above the lower");
  REQUIRE(tensor_dim(IN(0), 2) == UNKNOWN || tensor_dim(IN(0), 2) > 1,
          "The spectrogram must have at least 2 bins");
  return OK;
}

// A bin's magnitude is split between two neighbouring triangular bands. Bands 0 and `bands + 1` are dropped.
typedef struct Share {
  int64_t band;
  double weight;
} Share;

typedef struct Cepstrum {
  const OpContext *ctx;
  int64_t bands, first_bin, end_bin;
  Share *shares;
  double *cosines;
  double *energies;  // For each worker.
} Cepstrum;

static double mel(double hertz) { return 1127 * log1p(hertz / 700); }

static void share_bins(Cepstrum *c, double hertz_per_bin) {
  const OpContext *ctx = c->ctx;
  double lowest = attr_float(ctx->attrs, "lower_frequency_limit"),
         highest = attr_float(ctx->attrs, "upper_frequency_limit");
  double bins = (double)tensor_dim(IN(0), 2), spacing = (mel(highest) - mel(lowest)) / (double)(c->bands + 1);
  c->first_bin = (int64_t)MIN(1.5 + lowest / hertz_per_bin, bins);
  c->end_bin = (int64_t)MIN(1 + highest / hertz_per_bin, bins);
  for (int64_t bin = c->first_bin; bin < c->end_bin; bin++) {
    double at = MAX((mel((double)bin * hertz_per_bin) - mel(lowest)) / spacing, 0);
    int64_t band = MIN((int64_t)at, c->bands);
    c->shares[bin] = (Share){band, 1 - (at - (double)band)};
  }
}

static void cepstrum_rows(void *context, int64_t begin, int64_t end, int worker) {
  const Cepstrum *c = context;
  const OpContext *ctx = c->ctx;
  int64_t count = tensor_dim(OUT(0), 2);
  double *energies = c->energies + worker * (c->bands + 2);
  for (int64_t row = begin; row < end; row++) {
    const float *powers = tensor_at(IN(0), row * tensor_dim(IN(0), 2));
    memset(energies, 0, (size_t)(c->bands + 2) * sizeof *energies);
    for (int64_t bin = c->first_bin; bin < c->end_bin; bin++) {
      double magnitude = sqrt((double)powers[bin]), part = magnitude * c->shares[bin].weight;
      energies[c->shares[bin].band] += part;
      energies[c->shares[bin].band + 1] += magnitude - part;
    }
    for (int64_t band = 1; band <= c->bands; band++) energies[band] = log(MAX(1e-12, energies[band]));
    for (int64_t i = 0; i < count; i++) {
      double sum = 0;
      for (int64_t band = 0; band < c->bands; band++)
        sum += c->cosines[i * c->bands + band] * energies[band + 1];
      ((float *)OUT(0)->data)[row * count + i] = (float)sum;
    }
  }
}

static Status *run_cepstrum(OpContext *ctx) {
  int64_t rate = tensor_int(IN(1), 0), bins = tensor_dim(IN(0), 2), count = tensor_dim(OUT(0), 2);
  int64_t bands = attr_int(ctx->attrs, "filterbank_channel_count");
  REQUIRE(rate > 0, "The sample rate must be positive, but is %jd", rate);
  Cepstrum c = {.ctx = ctx,
                .bands = bands,
                .shares = SCRATCH(Share, bins),
                .cosines = SCRATCH(double, (count * bands)),
                .energies = SCRATCH(double, (bands + 2) * ctx->run->threads)};
  TRY_ALLOC(c.shares && c.cosines && c.energies);
  share_bins(&c, 0.5 * (double)rate / (double)(bins - 1));
  for (int64_t i = 0; i < count; i++)
    for (int64_t band = 0; band < bands; band++)
      c.cosines[i * bands + band] =
          sqrt(2 / (double)bands) * cos((double)i * M_PI / (double)bands * ((double)band + 0.5));
  parallel_for(ctx->run->threads, tensor_count(OUT(0)) / count, (double)(8 * bins + bands * (30 + count)),
               cepstrum_rows, &c);
  return OK;
}

OP_FAMILY(spectrum_ops, {"AudioSpectrogram", shape_spectrogram, run_spectrogram},
          {"Mfcc", shape_cepstrum, run_cepstrum});
