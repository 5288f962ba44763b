// What every other header needs.
//
// The Python binding takes its declarations from these headers as text. It drops comments, preprocessor
// lines, `#ifdef __cplusplus` branches, the macros below and the files named *_inline.h; the rest must be
// plain C.
#ifndef TF_C_API_MACROS_H_
#define TF_C_API_MACROS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// For what a library defines itself: this one's functions, or a plugin's entry points.
#ifdef _WIN32
#define TFC_EXPORT __declspec(dllexport)
#else
#define TFC_EXPORT __attribute__((visibility("default")))
#endif

#if defined(_WIN32) && !defined(TF_COMPILE_LIBRARY)
#define TF_CAPI_EXPORT __declspec(dllimport)
#elif !defined(_WIN32) && defined(TF_CAPI_WEAK)
#define TF_CAPI_EXPORT TFC_EXPORT __attribute__((weak))
#else
#define TF_CAPI_EXPORT TFC_EXPORT
#endif

#ifdef __cplusplus
#define TFC_BEGIN_DECLS extern "C" {
#define TFC_END_DECLS }
#else
#define TFC_BEGIN_DECLS
#define TFC_END_DECLS
#endif

// The default value of a struct's member, which C++ callers count on.
#ifdef __cplusplus
#define TFC_DEFAULT(value) = value
#else
#define TFC_DEFAULT(value)
#endif

#ifndef TF_Bool
#define TF_Bool unsigned char
#endif

// The size of a struct up to and including `MEMBER`, by which plugins tell its versions apart.
#ifndef TF_OFFSET_OF_END
#define TF_OFFSET_OF_END(TYPE, MEMBER) (offsetof(TYPE, MEMBER) + sizeof(((TYPE *)0)->MEMBER))
#endif

#endif  // TF_C_API_MACROS_H_
