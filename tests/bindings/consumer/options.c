/* options MODEL DATA NODES BYTES OPERATIONS: runs external.pte on 1 and 10 within those limits. */
#include <sprat/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void check(sprat_error* error) {
  if (error == NULL) return;
  printf("%s: %s\n", sprat_error_code(error) == SPRAT_ERROR_LIMIT_EXCEEDED ? "limit" : "other",
         sprat_error_message(error));
  exit(0);
}

int main(int count, char** arguments) {
  const float values[] = {1, 10};
  const sprat_tensor input = {SPRAT_FLOAT32, 2, {1, 2}, values};
  const sprat_tensor* outputs;
  size_t output_count;
  sprat_load_options* options;
  sprat_model* model;
  sprat_session* session;

  if (count != 6) return 2;
  check(sprat_load_options_create(&options));
  check(sprat_load_options_add_data_file(options, arguments[2]));
  check(sprat_load_options_set_max_nodes(options, (size_t)atoi(arguments[3])));
  check(sprat_load_options_set_max_bytes(options, (size_t)atoi(arguments[4])));
  check(sprat_load_options_set_max_operations(options, (uint64_t)atoi(arguments[5])));
  check(sprat_load_options_set_max_nesting(options, 10));
  check(sprat_load_options_set_max_cached_plans(options, 1));
  check(sprat_load_options_set_rounding(options, "litert"));
  check(sprat_model_load(arguments[1], options, &model));
  sprat_load_options_free(options);
  check(sprat_session_create(model, NULL, &session));
  check(sprat_session_run(session, NULL, &input, 1, &outputs, &output_count));
  printf("%g %g\n", ((const float*)outputs[0].data)[0], ((const float*)outputs[0].data)[1]);
  sprat_session_free(session);
  sprat_model_free(model);
  return 0;
}
