/* sprat's C API, for C99 and for other languages' foreign-function interfaces. Its ABI is stable: functions
 * and enumerators are only ever added, and no struct changes.
 *
 * A function that can fail returns an error, which the caller frees, or NULL if all went well. */
#ifndef SPRAT_C_API_H
#define SPRAT_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sprat_error sprat_error;
typedef struct sprat_model sprat_model;     /* Never changes. Any number of threads may use it at once. */
typedef struct sprat_session sprat_session; /* Threads, memory and state, for one caller at a time. */

enum {
  SPRAT_NOT_FOUND,
  SPRAT_IO_ERROR,
  SPRAT_UNKNOWN_FORMAT,
  SPRAT_INVALID_MODEL,
  SPRAT_UNSUPPORTED,
  SPRAT_INVALID_INPUT,
  SPRAT_INVALID_OPTION,
  SPRAT_LIMIT_EXCEEDED,
  SPRAT_OUT_OF_MEMORY,
  SPRAT_INTERNAL
};

enum {
  SPRAT_FLOAT32,
  SPRAT_FLOAT16,
  SPRAT_BFLOAT16,
  SPRAT_FLOAT64,
  SPRAT_INT8,
  SPRAT_UINT8,
  SPRAT_INT16,
  SPRAT_UINT16,
  SPRAT_INT32,
  SPRAT_UINT32,
  SPRAT_INT64,
  SPRAT_UINT64,
  SPRAT_BOOL
};

enum { SPRAT_MAX_RANK = 8 };

/* A view of a dense row-major array, aligned to its element size. */
typedef struct {
  int32_t dtype;
  int32_t rank;
  int64_t shape[SPRAT_MAX_RANK];
  const void* data;
} sprat_tensor;

typedef struct {
  const char* name; /* Lives as long as the model. */
  int32_t dtype;
  int32_t rank;
  int64_t shape[SPRAT_MAX_RANK];
  int32_t dynamic; /* If not 0, each dimension is an upper bound, or -1 where the file gives none. */
  float scale;     /* real = (code - zero_point) * scale. 0 if the tensor is not known to be quantized. */
  int32_t zero_point;
  int32_t quant_min;
  int32_t quant_max;
} sprat_tensor_info;

const char* sprat_version(void);

int32_t sprat_error_code(const sprat_error* error);
const char* sprat_error_message(const sprat_error* error);
void sprat_error_free(sprat_error* error);

/* `data_files` is NULL, or the paths of files with the model's weights, ending in NULL. */
sprat_error* sprat_model_load(const char* path, const char* const* data_files, sprat_model** model);
/* Copies the bytes. */
sprat_error* sprat_model_load_from_memory(const void* bytes, size_t size, const char* const* data_files,
                                          sprat_model** model);
/* The descriptor stays the caller's, who may close it afterwards. */
sprat_error* sprat_model_load_from_descriptor(int descriptor, uint64_t offset, uint64_t length,
                                              const char* const* data_files, sprat_model** model);
/* Its sessions stay usable. */
void sprat_model_free(sprat_model* model);

const char* sprat_model_format(const sprat_model* model);
/* NULL after the last. */
const char* sprat_model_method_name(const sprat_model* model, size_t index);
/* Wherever a method is named, NULL means `forward`, or else the first method. */
sprat_error* sprat_model_count(const sprat_model* model, const char* method, size_t* inputs, size_t* outputs);
sprat_error* sprat_model_input(const sprat_model* model, const char* method, size_t index,
                               sprat_tensor_info* info);
sprat_error* sprat_model_output(const sprat_model* model, const char* method, size_t index,
                                sprat_tensor_info* info);

/* 0 threads and a NULL instruction set mean the defaults. */
sprat_error* sprat_session_create(const sprat_model* model, int32_t threads, const char* isa,
                                  sprat_session** session);
void sprat_session_free(sprat_session* session);
/* The outputs belong to the session until its next call. After an error it is still usable. */
sprat_error* sprat_session_run(sprat_session* session, const char* method, const sprat_tensor* inputs,
                               size_t input_count, const sprat_tensor** outputs, size_t* output_count);
void sprat_session_reset_state(sprat_session* session);

#ifdef __cplusplus
}
#endif

#endif
