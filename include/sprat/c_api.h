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
typedef struct sprat_load_options sprat_load_options;
typedef struct sprat_session_options sprat_session_options;

enum {
  SPRAT_OK, /* The code of NULL. */
  SPRAT_ERROR_NOT_FOUND,
  SPRAT_ERROR_IO,
  SPRAT_ERROR_UNKNOWN_FORMAT,
  SPRAT_ERROR_INVALID_MODEL,
  SPRAT_ERROR_UNSUPPORTED,
  SPRAT_ERROR_INVALID_INPUT,
  SPRAT_ERROR_INVALID_OPTION,
  SPRAT_ERROR_LIMIT_EXCEEDED,
  SPRAT_ERROR_OUT_OF_MEMORY,
  SPRAT_ERROR_INTERNAL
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

/* Options start at their defaults. Loading copies them, and takes NULL for the defaults. */
sprat_error* sprat_load_options_create(sprat_load_options** options);
void sprat_load_options_free(sprat_load_options* options);
/* A file with the model's weights, such as a .ptd. */
sprat_error* sprat_load_options_add_data_file(sprat_load_options* options, const char* path);
/* Whose bits the integer layers of a .tflite file give: "litert" or "tflite-micro". */
sprat_error* sprat_load_options_set_rounding(sprat_load_options* options, const char* name);
/* The items of a TorchScript parameter that is a list, each of which is one input. */
sprat_error* sprat_load_options_set_list_length(sprat_load_options* options, size_t count);
/* What a file may ask for, as `Limits` in model_info.h describes it. Each is 1 or more. */
sprat_error* sprat_load_options_set_max_nodes(sprat_load_options* options, size_t count);
sprat_error* sprat_load_options_set_max_bytes(sprat_load_options* options, size_t count);
sprat_error* sprat_load_options_set_max_operations(sprat_load_options* options, uint64_t count);
sprat_error* sprat_load_options_set_max_nesting(sprat_load_options* options, int32_t depth);
sprat_error* sprat_load_options_set_max_cached_plans(sprat_load_options* options, size_t count);

sprat_error* sprat_model_load(const char* path, const sprat_load_options* options, sprat_model** model);
/* Copies the bytes. */
sprat_error* sprat_model_load_from_memory(const void* bytes, size_t size, const sprat_load_options* options,
                                          sprat_model** model);
/* The descriptor stays the caller's, who may close it afterwards. */
sprat_error* sprat_model_load_from_descriptor(int descriptor, uint64_t offset, uint64_t length,
                                              const sprat_load_options* options, sprat_model** model);
/* Its sessions stay usable. */
void sprat_model_free(sprat_model* model);

const char* sprat_model_format(const sprat_model* model);
/* NULL after the last. */
const char* sprat_model_method_name(const sprat_model* model, size_t index);
/* Wherever a method is named, NULL means `forward`, or else the first method. */
sprat_error* sprat_model_input_count(const sprat_model* model, const char* method, size_t* count);
sprat_error* sprat_model_output_count(const sprat_model* model, const char* method, size_t* count);
sprat_error* sprat_model_input(const sprat_model* model, const char* method, size_t index,
                               sprat_tensor_info* info);
sprat_error* sprat_model_output(const sprat_model* model, const char* method, size_t index,
                                sprat_tensor_info* info);

/* As the options for loading: they are copied, and may be NULL. */
sprat_error* sprat_session_options_create(sprat_session_options** options);
void sprat_session_options_free(sprat_session_options* options);
/* 0, the default, is one for each physical core. */
sprat_error* sprat_session_options_set_threads(sprat_session_options* options, int32_t count);
/* As the command names it, such as "avx2". The default is the best that the CPU has. */
sprat_error* sprat_session_options_set_isa(sprat_session_options* options, const char* name);
/* If not 0, float layers use fp16 arithmetic on Arm cores that have it. */
sprat_error* sprat_session_options_set_fp16(sprat_session_options* options, int32_t enabled);

sprat_error* sprat_session_create(const sprat_model* model, const sprat_session_options* options,
                                  sprat_session** session);
void sprat_session_free(sprat_session* session);
int32_t sprat_session_threads(const sprat_session* session);
const char* sprat_session_isa(const sprat_session* session);
/* The outputs belong to the session until its next call. After an error it is still usable. */
sprat_error* sprat_session_run(sprat_session* session, const char* method, const sprat_tensor* inputs,
                               size_t input_count, const sprat_tensor** outputs, size_t* output_count);
void sprat_session_reset_state(sprat_session* session);

#ifdef __cplusplus
}
#endif

#endif
