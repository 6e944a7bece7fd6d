// Streams a continuation. Usage: generate MODEL PROMPT

#include <ingot.h>
#include <stdio.h>
#include <string.h>

static int print(void* stream, const char* text, size_t size) {
  fwrite(text, 1, size, stream);
  return fflush(stream);  // Anything but 0 stops the generation.
}

int main(int argc, char** argv) {
  if (argc != 3) return fputs("Usage: generate MODEL PROMPT\n", stderr), 2;
  ingot_generate_options options = INGOT_GENERATE_OPTIONS_INIT;
  options.max_tokens = 32;
  options.on_text = print;
  options.user = stdout;

  ingot_model* model = NULL;
  ingot_session* session = NULL;
  const int failed = ingot_model_open(argv[1], NULL, &model) ||
                     ingot_session_open(model, NULL, &session) ||
                     ingot_session_generate(session, argv[2], strlen(argv[2]), &options, NULL);
  if (failed) fprintf(stderr, "%s", ingot_last_error());
  fputc('\n', failed ? stderr : stdout);
  ingot_session_close(session);
  ingot_model_close(model);
  return failed;
}
