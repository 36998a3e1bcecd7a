/* Takes add_int8_io_xnnpack.pte. Prints what each wrong call says, and then the sum of 1 and 1. */
#include <sprat/c_api.h>
#include <stdio.h>

static void report(sprat_error* error) {
  if (error != NULL) printf("%d %s\n", (int)sprat_error_code(error), sprat_error_message(error));
  sprat_error_free(error);
}

int main(int count, char** arguments) {
  sprat_model* model;
  sprat_session* session;
  sprat_session_options* settings;
  sprat_tensor_info info[3];
  sprat_tensor inputs[2] = {{0}, {0}};
  int8_t codes[2];
  const sprat_tensor* outputs;
  size_t output_count;

  report(sprat_model_load(NULL, NULL, &model));
  report(sprat_model_load_from_memory("no model", 8, NULL, &model));
  report(sprat_model_load(arguments[count - 1], NULL, &model));
  report(sprat_model_input(model, "backward", 0, info));
  report(sprat_model_input(model, NULL, 2, info));
  report(sprat_session_options_create(&settings));
  report(sprat_session_options_set_isa(settings, "z80"));
  report(sprat_session_options_set_isa(settings, "scalar"));
  report(sprat_session_options_set_threads(settings, 3));
  report(sprat_session_create(model, settings, &session));
  sprat_session_options_free(settings);
  report(sprat_model_input_count(model, NULL, &output_count));
  printf("%d inputs, %s on %d\n", (int)output_count, sprat_session_isa(session), (int)sprat_session_threads(session));
  report(sprat_model_output(model, NULL, 0, &info[2]));
  for (size_t i = 0; i < 2; ++i) {
    report(sprat_model_input(model, NULL, i, &info[i]));
    codes[i] = (int8_t)((int)(1 / info[i].scale + 0.5F) + info[i].zero_point);
    inputs[i].dtype = info[i].dtype;
    inputs[i].rank = info[i].rank;
    for (int axis = 0; axis < info[i].rank; ++axis) inputs[i].shape[axis] = info[i].shape[axis];
    inputs[i].data = &codes[i];
  }
  sprat_model_free(model);

  report(sprat_session_run(session, NULL, inputs, 1, &outputs, &output_count));
  inputs[0].rank += 100;
  report(sprat_session_run(session, NULL, inputs, 2, &outputs, &output_count));
  inputs[0].rank -= 100;
  report(sprat_session_run(session, NULL, inputs, 2, &outputs, &output_count));
  printf("%.2f\n", (double)((float)(*(const int8_t*)outputs[0].data - info[2].zero_point) * info[2].scale));
  sprat_session_free(session);
  return 0;
}
