// Counters, gauges and histograms. All kinds are one Metric, and all their cells one Cell.
#include <float.h>
#include <math.h>

#include "api/objects.h"
#include "base/map.h"
#include "proto/wire.h"

enum { MAX_BUCKETS = 1 << 20 };

// The upper limits of a histogram's buckets, rising. The last is DBL_MAX.
struct TFE_MonitoringBuckets {
  int count;
  double limits[];
};

typedef struct Metric {
  Mutex mutex;  // Also guards the text and histogram of each cell.
  Map cells;    // By their labels, each followed by a NUL.
  TFE_MonitoringBuckets *buckets;
} Metric;

typedef struct Cell {
  Metric *metric;
  char *labels;
  _Atomic int64_t number;
  char *text;
  double min, max, count, sum, sum_of_squares;
  double in_bucket[];
} Cell;

static size_t buckets_size(int count) {
  return sizeof(TFE_MonitoringBuckets) + (size_t)count * sizeof(double);
}

TFE_MonitoringBuckets *TFE_MonitoringNewExponentialBuckets(double scale, double growth_factor,
                                                           int bucket_count) {
  if (bucket_count < 1 || bucket_count > MAX_BUCKETS || !(scale > 0) || !(growth_factor > 1)) return NULL;
  TFE_MonitoringBuckets *buckets = mem_zeroed(1, buckets_size(bucket_count + 1));
  if (!buckets) return NULL;
  while (buckets->count < bucket_count && scale < DBL_MAX) {
    buckets->limits[buckets->count++] = scale;
    scale *= growth_factor;
  }
  buckets->limits[buckets->count++] = DBL_MAX;
  return buckets;
}

void TFE_MonitoringDeleteBuckets(TFE_MonitoringBuckets *buckets) { mem_free(buckets); }

static void metric_free(Metric *metric) {
  if (!metric) return;
  MAP_EACH (entry, &metric->cells) {
    Cell *cell = entry->value;
    mem_free(cell->labels);
    mem_free(cell->text);
    mem_free(cell);
  }
  map_free(&metric->cells);
  mem_free(metric->buckets);
  mem_free(metric);
}

// Nothing here exports metrics, so their names and descriptions have no reader, and are not kept.
static void *metric_new(TF_Status *status) {
  Metric *metric = NEW(Metric);
  report(status, metric ? OK : out_of_memory());
  return metric;
}

static void *sampler_new(const TFE_MonitoringBuckets *buckets, TF_Status *status) {
  if (!report(status, buckets ? OK : fail(INVALID_ARGUMENT, "buckets is NULL"))) return NULL;
  Metric *metric = metric_new(status);
  if (!metric || (metric->buckets = mem_copy(buckets, buckets_size(buckets->count)))) return metric;
  metric_free(metric);
  report(status, out_of_memory());
  return NULL;
}

static void *cell_for(Metric *metric, const char *const *labels, size_t count) {
  if (!metric) return NULL;
  SCOPED(builder_free) StrBuilder key = {0};
  for (size_t i = 0; i < count; i++) {
    builder_add_text(&key, labels[i] ? labels[i] : "");
    builder_add_char(&key, '\0');
  }
  if (key.failed) return NULL;
  LOCK(&metric->mutex);
  Cell *found = map_get(&metric->cells, builder_str(&key));
  if (found) return found;
  size_t buckets = metric->buckets ? (size_t)metric->buckets->count : 0;
  SCOPED(mem_free_scoped) Cell *cell = mem_zeroed(1, sizeof(Cell) + buckets * sizeof(double));
  if (!cell || !map_put(&metric->cells, builder_str(&key), cell)) return NULL;
  cell->metric = metric;
  cell->labels = TAKE(key.data);
  cell->min = DBL_MAX;
  cell->max = -DBL_MAX;
  return TAKE(cell);
}

// The three calls of a metric with N labels.
#define LABELS_0
#define LABELS_1 , const char *label1
#define LABELS_2 LABELS_1, const char *label2
#define LABELS_3 LABELS_2, const char *label3
#define LABELS_4 LABELS_3, const char *label4
#define CELL_CALLS(Kind, N, ...)                                                                           \
  void TFE_MonitoringDelete##Kind##N(TFE_Monitoring##Kind##N *metric) { metric_free((Metric *)metric); }   \
  TFE_Monitoring##Kind##Cell *TFE_MonitoringGetCell##Kind##N(TFE_Monitoring##Kind##N *metric LABELS_##N) { \
    return cell_for((Metric *)metric, (const char *[]){__VA_ARGS__}, N);                                   \
  }
#define METRIC(Kind, N, ...)                                                                \
  TFE_Monitoring##Kind##N *TFE_MonitoringNew##Kind##N(const char *name, TF_Status *status,  \
                                                      const char *description LABELS_##N) { \
    return metric_new(status);                                                              \
  }                                                                                         \
  CELL_CALLS(Kind, N, __VA_ARGS__)
#define SAMPLER(Kind, N, ...)                                                                           \
  TFE_Monitoring##Kind##N *TFE_MonitoringNew##Kind##N(const char *name, TFE_MonitoringBuckets *buckets, \
                                                      TF_Status *status,                                \
                                                      const char *description LABELS_##N) {             \
    return sampler_new(buckets, status);                                                                \
  }                                                                                                     \
  CELL_CALLS(Kind, N, __VA_ARGS__)
#define UP_TO_TWO_LABELS(DEFINE, Kind) \
  DEFINE(Kind, 0, NULL) DEFINE(Kind, 1, label1) DEFINE(Kind, 2, label1, label2)

UP_TO_TWO_LABELS(METRIC, Counter)
UP_TO_TWO_LABELS(METRIC, IntGauge)
UP_TO_TWO_LABELS(METRIC, BoolGauge)
UP_TO_TWO_LABELS(METRIC, StringGauge)
METRIC(StringGauge, 3, label1, label2, label3)
METRIC(StringGauge, 4, label1, label2, label3, label4)
UP_TO_TWO_LABELS(SAMPLER, Sampler)

static int64_t number_in(void *cell) { return cell ? ((Cell *)cell)->number : 0; }

static void set_number(void *cell, int64_t value) {
  if (cell) ((Cell *)cell)->number = value;
}

void TFE_MonitoringCounterCellIncrementBy(TFE_MonitoringCounterCell *cell, int64_t value) {
  if (cell) ((Cell *)cell)->number += value;
}

int64_t TFE_MonitoringCounterCellValue(TFE_MonitoringCounterCell *cell) { return number_in(cell); }
void TFE_MonitoringIntGaugeCellSet(TFE_MonitoringIntGaugeCell *cell, int64_t value) {
  set_number(cell, value);
}
int64_t TFE_MonitoringIntGaugeCellValue(TFE_MonitoringIntGaugeCell *cell) { return number_in(cell); }
void TFE_MonitoringBoolGaugeCellSet(TFE_MonitoringBoolGaugeCell *cell, bool value) {
  set_number(cell, value);
}
bool TFE_MonitoringBoolGaugeCellValue(TFE_MonitoringBoolGaugeCell *cell) { return number_in(cell); }

void TFE_MonitoringStringGaugeCellSet(TFE_MonitoringStringGaugeCell *gauge, const char *value) {
  Cell *cell = (Cell *)gauge;
  SCOPED(mem_free_scoped) char *text = mem_strdup(value ? value : "");
  if (!cell || !text) return;
  LOCK(&cell->metric->mutex);
  SWAP(cell->text, text);
}

void TFE_MonitoringStringGaugeCellValue(TFE_MonitoringStringGaugeCell *gauge, TF_Buffer *buf) {
  Cell *cell = (Cell *)gauge;
  if (!cell) return;
  LOCK(&cell->metric->mutex);
  SCOPED(builder_free) StrBuilder text = {0};
  builder_add_text(&text, cell->text ? cell->text : "");
  status_free(buffer_fill(buf, &text));
}

// The first bucket whose limit is above the value, or else the last.
static int bucket_of(const TFE_MonitoringBuckets *buckets, double value) {
  int low = 0, high = buckets->count - 1;
  while (low < high) {
    int middle = (low + high) / 2;
    if (value < buckets->limits[middle])
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

void TFE_MonitoringSamplerCellAdd(TFE_MonitoringSamplerCell *sampler, double value) {
  Cell *cell = (Cell *)sampler;
  if (!cell) return;
  LOCK(&cell->metric->mutex);
  cell->in_bucket[bucket_of(cell->metric->buckets, value)]++;
  cell->min = fmin(cell->min, value);
  cell->max = fmax(cell->max, value);
  cell->count++;
  cell->sum += value;
  cell->sum_of_squares += value * value;
}

void TFE_MonitoringSamplerCellValue(TFE_MonitoringSamplerCell *sampler, TF_Buffer *buf) {
  Cell *cell = (Cell *)sampler;
  if (!cell) return;
  LOCK(&cell->metric->mutex);
  // A HistogramProto is these five numbers as fields 1 to 5, then two packed lists of doubles.
  const double numbers[] = {cell->min, cell->max, cell->count, cell->sum, cell->sum_of_squares};
  SCOPED(builder_free) StrBuilder bytes = {0};
  for (uint32_t i = 0; i < COUNT_OF(numbers); i++) {
    uint64_t bits;
    memcpy(&bits, &numbers[i], sizeof bits);
    if (bits) wire_write_number(&bytes, i + 1, WIRE_FIXED64, bits);
  }
  const TFE_MonitoringBuckets *buckets = cell->metric->buckets;
  size_t size = (size_t)buckets->count * sizeof(double);
  wire_write_bytes(&bytes, 6, (Str){(const char *)buckets->limits, size});
  wire_write_bytes(&bytes, 7, (Str){(const char *)cell->in_bucket, size});
  status_free(buffer_fill(buf, &bytes));
}
