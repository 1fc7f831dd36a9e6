/* Usage: process WINDOWED MIXED
 *
 * Loads two libraries privately into processes that know nothing of Kokkos, and ends those in
 * several ways. Each must exit with 0. */

#include <dlfcn.h>
#include <heed/kernel/interface.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { width = 64, threads = 4 };

static char** paths;
static void* handles[2];
static const heed_kernel* kernels[2];
static pthread_barrier_t barrier;
static const char* expected_failure = "Kokkos has been finalised";

static void expect(bool holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s\n", what);
  _Exit(EXIT_FAILURE);
}

static void load(void) {
  for (int i = 0; i < 2; ++i) {
    handles[i] = dlopen(paths[i], RTLD_NOW | RTLD_LOCAL);
    if (handles[i] == NULL) expect(false, dlerror());
    const heed_kernel* (*entry)(void);
    *(void**)&entry = dlsym(handles[i], "heed_kernel_v1");
    kernels[i] = entry();
  }
}

/* One key, with a score of 0 and a value of 4. Softmax weighs it 1, and a sigmoid 0.5. */
static heed_status attend(int which) {
  float zeros[width] = {0}, values[width] = {4}, result[width];
  bool yes = true;
  int64_t shape[] = {1, 1, 1, width};
  const DLTensor q = {zeros, {kDLCPU, 0}, 4, {kDLFloat, 32, 1}, shape, NULL, 0};
  DLTensor v = q, out = q, table = q, kept = {&yes, {kDLCPU, 0}, 1, {6, 8, 1}, shape, NULL, 0};
  v.data = values;
  out.data = result;
  table.ndim = 1 + which;
  const heed_argument arguments[] = {heed_tensor("q", &q),
                                     heed_tensor("k", &q),
                                     heed_tensor("v", &v),
                                     heed_tensor("out", &out),
                                     heed_tensor(which ? "gains" : "slopes", &table),
                                     heed_tensor("kept", &kept)};
  char message[256];
  const heed_status status =
      kernels[which]->run(arguments, 5 + (size_t)which, NULL, message, sizeof message);
  expect(status == HEED_OK || strstr(message, expected_failure), message);
  expect(status != HEED_OK || result[0] == (which ? 2 : 4), "a wrong result");
  return status;
}

static void* attend_together(void* which) {
  pthread_barrier_wait(&barrier);
  expect(attend(which != NULL) == HEED_OK, "a first call failed");
  return NULL;
}

static void first_calls_at_once(void) {
  pthread_t ids[threads];
  pthread_barrier_init(&barrier, NULL, threads);
  for (int i = 0; i < threads; ++i)
    pthread_create(&ids[i], NULL, attend_together, i % 2 ? ids : NULL);
  for (int i = 0; i < threads; ++i) pthread_join(ids[i], NULL);
}

static void one_mutex(void) {
  const char* const name = "heed_process_mutex_v1";
  expect(dlsym(handles[0], name) && dlsym(handles[0], name) == dlsym(handles[1], name), name);
}

static void closing_the_one_that_started_kokkos(void) {
  attend(0);
  dlclose(handles[0]);
  expect(attend(1) == HEED_OK, "the other library stopped working");
  dlclose(handles[1]);
}

static void* attend_until_exit(void* which) {
  attend(which != NULL);
  pthread_barrier_wait(&barrier);
  while (attend(which != NULL) == HEED_OK) continue;
  for (;;) pause();
  return NULL;
}

static void exit_during_calls(void) {
  pthread_t id;
  pthread_barrier_init(&barrier, NULL, 3);
  pthread_create(&id, NULL, attend_until_exit, NULL);
  pthread_create(&id, NULL, attend_until_exit, &barrier);
  pthread_barrier_wait(&barrier);
}

static void attend_too_late(void) {
  expect(attend(0) == HEED_FAILED && attend(1) == HEED_FAILED, "a call ran after Kokkos ended");
}

static void calls_after_the_end(void) {
  atexit(attend_too_late);
  attend(0);
}

static bool ends_well(void (*first)(void), void (*then)(void)) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    if (first != NULL) first();
    if (then != NULL) then();
    exit(EXIT_SUCCESS);
  }
  int status = 1;
  return waitpid(child, &status, 0) == child && status == 0;
}

static void calls_are_refused(void) {
  expected_failure = "spawn";
  expect(attend(0) == HEED_REFUSED && attend(1) == HEED_REFUSED, "a forked child made a call");
}

static void a_forked_child_exits(void) {
  attend(0);
  expect(ends_well(NULL, NULL), "the child did not exit with 0");
  expect(ends_well(NULL, calls_are_refused), "the child's calls were not refused");
}

int main(int argc, char** argv) {
  expect(argc == 3, "usage: process WINDOWED MIXED");
  paths = argv + 1;
  for (int round = 0; round < 5; ++round) {
    expect(ends_well(load, first_calls_at_once), "first calls at once");
    expect(ends_well(load, exit_during_calls), "exit during calls");
  }
  expect(ends_well(load, one_mutex), "one mutex");
  expect(ends_well(load, closing_the_one_that_started_kokkos), "closing");
  expect(ends_well(load, calls_after_the_end), "calls after the end");
  expect(ends_well(load, a_forked_child_exits), "a forked child");
  return EXIT_SUCCESS;
}
