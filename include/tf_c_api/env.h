// Files, clocks, threads and shared libraries.
#ifndef TF_C_API_ENV_H_
#define TF_C_API_ENV_H_

#include "tf_c_api/status.h"

TFC_BEGIN_DECLS

typedef struct TF_WritableFileHandle TF_WritableFileHandle;
typedef struct TF_StringStream TF_StringStream;
typedef struct TF_Thread TF_Thread;

typedef struct TF_FileStatistics {
  int64_t length;
  int64_t mtime_nsec;
  bool is_directory;
} TF_FileStatistics;

typedef struct TF_ThreadOptions {
  size_t stack_size;  // 0 for the system's default.
  size_t guard_size;  // 0 for the system's default.
  int numa_node;      // -1 for any.
} TF_ThreadOptions;

TF_CAPI_EXPORT void TF_CreateDir(const char *dirname, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteDir(const char *dirname, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteFile(const char *filename, TF_Status *status);
TF_CAPI_EXPORT void TF_FileStat(const char *filename, TF_FileStatistics *stats, TF_Status *status);

// Deletes all that it can, and counts what is left.
TF_CAPI_EXPORT void TF_DeleteRecursively(const char *dirname, int64_t *undeleted_file_count,
                                         int64_t *undeleted_dir_count, TF_Status *status);

// Creates or empties a file. The caller owns `*handle` until closing it, which frees it whatever the outcome.
TF_CAPI_EXPORT void TF_NewWritableFile(const char *filename, TF_WritableFileHandle **handle,
                                       TF_Status *status);
TF_CAPI_EXPORT void TF_AppendWritableFile(TF_WritableFileHandle *handle, const char *data, size_t length,
                                          TF_Status *status);
TF_CAPI_EXPORT void TF_FlushWritableFile(TF_WritableFileHandle *handle, TF_Status *status);
TF_CAPI_EXPORT void TF_SyncWritableFile(TF_WritableFileHandle *handle, TF_Status *status);
TF_CAPI_EXPORT void TF_CloseWritableFile(TF_WritableFileHandle *handle, TF_Status *status);

// The caller owns a stream, and frees it with TF_StringStreamDone.
TF_CAPI_EXPORT TF_StringStream *TF_GetChildren(const char *filename, TF_Status *status);
TF_CAPI_EXPORT TF_StringStream *TF_GetLocalTempDirectories(void);
TF_CAPI_EXPORT void TF_StringStreamDone(TF_StringStream *list);

// Gives false at the end. `*result` is borrowed from the stream.
TF_CAPI_EXPORT bool TF_StringStreamNext(TF_StringStream *list, const char **result);

// An unused path in a temporary folder. The caller frees it with free().
TF_CAPI_EXPORT char *TF_GetTempFileName(const char *extension);

// Time since the Unix epoch.
TF_CAPI_EXPORT uint64_t TF_NowNanos(void);
TF_CAPI_EXPORT uint64_t TF_NowMicros(void);
TF_CAPI_EXPORT uint64_t TF_NowSeconds(void);

// Joining a thread frees it.
TF_CAPI_EXPORT void TF_DefaultThreadOptions(TF_ThreadOptions *options);
TF_CAPI_EXPORT TF_Thread *TF_StartThread(const TF_ThreadOptions *options, const char *thread_name,
                                         void (*work_func)(void *), void *param);
TF_CAPI_EXPORT void TF_JoinThread(TF_Thread *thread);

// The library stays loaded for the life of the process.
TF_CAPI_EXPORT void *TF_LoadSharedLibrary(const char *library_filename, TF_Status *status);
TF_CAPI_EXPORT void *TF_GetSymbolFromLibrary(void *handle, const char *symbol_name, TF_Status *status);

// Sends the library's log lines to `listener`, for the life of the process.
TF_CAPI_EXPORT void TF_RegisterLogListener(void (*listener)(const char *));

// A TCP port that was free on the loopback interface a moment ago, or -1.
TF_CAPI_EXPORT int TF_PickUnusedPortOrDie(void);

TFC_END_DECLS

#endif  // TF_C_API_ENV_H_
