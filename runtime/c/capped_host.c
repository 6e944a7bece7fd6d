// A host that opens a model and generates under each of many caps on its address space, in a child
// for each. Only a result or INGOT_OUT_OF_MEMORY will do, and it prints nothing unless there is
// another end.
//
//   capped_host MODEL [LIBRARY]    with LIBRARY it uses dlopen, and must not be linked with Ingot

#include <dlfcn.h>
#include <ingot.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kCaps = 200, kPromptBytes = 110 };

static const char* path;
static void* library = RTLD_DEFAULT;
static long spare_bytes;

static void limit_memory(void) {
  long pages = 0;
  FILE* sizes = fopen("/proc/self/statm", "r");
  if (sizes == NULL || fscanf(sizes, "%ld", &pages) != 1 || fclose(sizes) != 0)
    _exit(INGOT_INTERNAL);
  const struct rlimit limit = {pages * sysconf(_SC_PAGESIZE) + spare_bytes, RLIM_INFINITY};
  setrlimit(RLIMIT_AS, &limit);
}

#define FIND(name) __typeof__(name)* const name##_found = (__typeof__(name)*)dlsym(library, #name)

static void* run(void* unused) {
  (void)unused;
  FIND(ingot_model_open);
  FIND(ingot_session_open);
  FIND(ingot_session_generate);
  FIND(ingot_last_error);
  char prompt[kPromptBytes];
  memset(prompt, '#', sizeof prompt);
  ingot_model_options opening = INGOT_MODEL_OPTIONS_INIT;
  opening.threads = 2;
  ingot_generate_options generating = INGOT_GENERATE_OPTIONS_INIT;
  generating.max_tokens = 4;
  generating.temperature = 1;
  ingot_model* model = NULL;
  ingot_session* session = NULL;

  limit_memory();
  ingot_status status = ingot_model_open_found(path, &opening, &model);
  if (status == INGOT_OK) status = ingot_session_open_found(model, NULL, &session);
  if (status == INGOT_OK)
    status = ingot_session_generate_found(session, prompt, sizeof prompt, &generating, NULL);
  if (status != INGOT_OK && (status != INGOT_OUT_OF_MEMORY || *ingot_last_error_found() == 0))
    fprintf(stderr, "%s\n", ingot_last_error_found());
  _exit(status);
}

// Returns the child's status, as waitpid gives it.
static int run_in_child(int on_new_thread) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    pthread_t thread;
    if (on_new_thread && pthread_create(&thread, NULL, run, NULL) == 0) pthread_join(thread, NULL);
    run(NULL);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

int main(int argc, char** argv) {
  path = argv[1];
  if (argc > 2 && (library = dlopen(argv[2], RTLD_NOW)) == NULL)
    return fprintf(stderr, "%s\n", dlerror());
  int results = 0;
  int refusals = 0;
  for (long i = 0; i < kCaps; ++i) {
    spare_bytes = 24 * i * i * i;  // From pages apart to megabytes, and up to 190 MB.
    for (int on_new_thread = 0; on_new_thread < 2; ++on_new_thread) {
      const int status = run_in_child(on_new_thread);
      results += status == 0;
      refusals += WIFEXITED(status) && WEXITSTATUS(status) == INGOT_OUT_OF_MEMORY;
      if (results + refusals == 2 * i + on_new_thread + 1) continue;
      fprintf(stderr, "With %ld bytes to spare, it ended with %#x\n", spare_bytes, status);
      return 1;
    }
  }
  if (results == 0 || refusals == 0)
    fprintf(stderr, "%d results and %d refusals\n", results, refusals);
  return results == 0 || refusals == 0;
}
