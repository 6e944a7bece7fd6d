// Answers several questions at once, each as JSON that fits a schema.
//
//   batch MODEL QUESTION...

#include <ingot.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostQuestions = 64, kLongestAnswer = 4096 };

static const char kSchema[] =
    "{\"type\": \"object\", \"required\": [\"answer\", \"is_certain\"], \"properties\": {"
    "\"answer\": {\"type\": \"string\", \"maxLength\": 80}, \"is_certain\": {\"type\": "
    "\"boolean\"}}}";

static void check(ingot_status status) {
  if (status == INGOT_OK) return;
  fprintf(stderr, "%s\n", ingot_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  static char answers[kMostQuestions][kLongestAnswer];
  if (argc < 3 || argc - 2 > kMostQuestions) {
    fprintf(stderr, "usage: batch MODEL QUESTION...\n");
    return 2;
  }
  ingot_model* model = NULL;
  ingot_batch* batch = NULL;
  check(ingot_model_open(argv[1], NULL, &model));
  check(ingot_batch_open(model, NULL, &batch));

  ingot_generate_options options = INGOT_GENERATE_OPTIONS_INIT;
  options.schema = kSchema;
  options.max_tokens = 512;
  for (int i = 2; i < argc; ++i) {
    const ingot_message message = {.role = "user", .content = argv[i]};
    ingot_request request = INGOT_REQUEST_INIT;
    request.messages = &message;
    request.message_count = 1;
    check(ingot_batch_add(batch, &request, &options, NULL));  // Their ids count up from 0.
  }

  int failures = 0;
  while (ingot_batch_size(batch) > 0) {
    const ingot_update* const* updates = NULL;
    size_t count = 0;
    check(ingot_batch_step(batch, &updates, &count));
    for (size_t i = 0; i < count; ++i) {
      const ingot_update* update = updates[i];
      char* answer = answers[update->request];
      strncat(answer, update->content, kLongestAnswer - 1 - strlen(answer));
      if (!update->is_last) continue;
      const char* failure = update->is_cut_short ? "the answer was cut short" : update->error;
      failures += *failure != '\0';
      printf("%s\t%s\n", argv[2 + update->request], *failure != '\0' ? failure : answer);
    }
  }
  ingot_batch_close(batch);
  ingot_model_close(model);
  return failures > 0;
}
