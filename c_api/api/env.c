// Files, clocks, threads and shared libraries.
#include "api/graph/graph.h"
#include "base/log.h"
#include "base/system.h"
#include "plugin/open_library.h"

// Reports the call's outcome, or that `argument` is NULL.
#define REPORT_GIVEN(argument, call) \
  report(status, (argument) ? (call) : fail(INVALID_ARGUMENT, "%s is NULL", #argument))

void TF_CreateDir(const char *dirname, TF_Status *status) { REPORT_GIVEN(dirname, directory_make(dirname)); }
void TF_DeleteDir(const char *dirname, TF_Status *status) {
  REPORT_GIVEN(dirname, directory_remove(dirname));
}
void TF_DeleteFile(const char *filename, TF_Status *status) { REPORT_GIVEN(filename, file_remove(filename)); }

void TF_FileStat(const char *filename, TF_FileStatistics *stats, TF_Status *status) {
  FileInfo info = {0};
  if (REPORT_GIVEN(filename, file_info(filename, &info)) && stats)
    *stats = (TF_FileStatistics){info.size, info.modified_ns, info.is_directory};
}

void TF_DeleteRecursively(const char *dirname, int64_t *undeleted_file_count, int64_t *undeleted_dir_count,
                          TF_Status *status) {
  int64_t files = 0, directories = 0;
  REPORT_GIVEN(dirname, directory_remove_all(dirname, &files, &directories));
  if (undeleted_file_count) *undeleted_file_count = files;
  if (undeleted_dir_count) *undeleted_dir_count = directories;
}

static Status *open_to_write(const char *filename, File **handle) {
  REQUIRE_GIVEN(filename);
  REQUIRE_GIVEN(handle);
  return file_open(filename, FILE_WRITE, handle);
}

void TF_NewWritableFile(const char *filename, TF_WritableFileHandle **handle, TF_Status *status) {
  report(status, open_to_write(filename, (File **)handle));
}

static Status *append(File *file, const char *data, size_t length) {
  Str bytes;
  TRY(client_bytes(data, length, &bytes));
  return file_append(file, bytes);
}

void TF_AppendWritableFile(TF_WritableFileHandle *handle, const char *data, size_t length,
                           TF_Status *status) {
  REPORT_GIVEN(handle, append((File *)handle, data, length));
}

void TF_FlushWritableFile(TF_WritableFileHandle *handle, TF_Status *status) {
  REPORT_GIVEN(handle, file_flush((File *)handle));
}

void TF_SyncWritableFile(TF_WritableFileHandle *handle, TF_Status *status) {
  REPORT_GIVEN(handle, file_sync((File *)handle));
}

void TF_CloseWritableFile(TF_WritableFileHandle *handle, TF_Status *status) {
  REPORT_GIVEN(handle, file_close((File *)handle));
}

struct TF_StringStream {
  PathList strings;
  size_t next;
};

// As in TensorFlow, there is a stream even after a failure.
TF_StringStream *TF_GetChildren(const char *filename, TF_Status *status) {
  TF_StringStream *stream = NEW(TF_StringStream);
  REPORT_GIVEN(filename, stream ? directory_list(filename, &stream->strings) : out_of_memory());
  return stream;
}

TF_StringStream *TF_GetLocalTempDirectories(void) {
  TF_StringStream *stream = NEW(TF_StringStream);
  if (stream && !path_list_add(&stream->strings, str_of(temporary_directory())))
    TF_StringStreamDone(TAKE(stream));
  return stream;
}

bool TF_StringStreamNext(TF_StringStream *list, const char **result) {
  const char *next = list && list->next < list->strings.count ? list->strings.items[list->next++] : NULL;
  if (result) *result = next;
  return next;
}

void TF_StringStreamDone(TF_StringStream *list) {
  if (list) path_list_free(&list->strings);
  mem_free(list);
}

char *TF_GetTempFileName(const char *extension) {
  if (!extension) extension = "";
  SCOPED(builder_free) StrBuilder path = {0};
  builder_format(&path, "%s/tmp_file_%016jx%s%s", temporary_directory(), random_seed(),
                 *extension && *extension != '.' ? "." : "", extension);
  return text_export(OK, &path, NULL);
}

uint64_t TF_NowNanos(void) { return (uint64_t)wall_clock_ns(); }
uint64_t TF_NowMicros(void) { return TF_NowNanos() / 1000; }
uint64_t TF_NowSeconds(void) { return TF_NowMicros() / 1000000; }

struct TF_Thread {
  Thread thread;
  void (*work)(void *);
  void *argument;
};

void TF_DefaultThreadOptions(TF_ThreadOptions *options) {
  if (options) *options = (TF_ThreadOptions){.numa_node = -1};
}

static void *run_work(void *argument) {
  const TF_Thread *thread = argument;
  thread->work(thread->argument);
  return NULL;
}

TF_Thread *TF_StartThread(const TF_ThreadOptions *options, const char *thread_name, void (*work_func)(void *),
                          void *param) {
  SCOPED(mem_free_scoped) TF_Thread *made = work_func ? NEW(TF_Thread) : NULL;
  if (!made) return NULL;
  made->work = work_func;
  made->argument = param;
  return succeeded(thread_start(&made->thread, options ? options->stack_size : 0, run_work, made))
             ? TAKE(made)
             : NULL;
}

void TF_JoinThread(TF_Thread *thread) {
  if (thread) thread_join(thread->thread);
  mem_free(thread);
}

void *TF_LoadSharedLibrary(const char *library_filename, TF_Status *status) {
  void *library = NULL;
  if (library_filename) plugin_prepare_for(library_filename);
  REPORT_GIVEN(library_filename, shared_library_open(library_filename, &library));
  return library;
}

void *TF_GetSymbolFromLibrary(void *handle, const char *symbol_name, TF_Status *status) {
  void *symbol = NULL;
  if (REPORT_GIVEN(handle, OK))
    REPORT_GIVEN(symbol_name, shared_library_symbol(handle, symbol_name, &symbol));
  return symbol;
}

void TF_RegisterLogListener(void (*listener)(const char *)) {
  if (listener) status_free(log_add_listener(listener));
}

int TF_PickUnusedPortOrDie(void) { return unused_port(); }
