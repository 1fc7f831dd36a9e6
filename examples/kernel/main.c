/* Calls a generated kernel from C, on memory of its own. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "windowed.h"

enum { heads = 2, tokens = 3, width = 64 };

/* Null strides mean row-major. */
static DLTensor floats(float* data, int rank, int64_t* shape) {
  const DLTensor tensor = {data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, NULL, 0};
  return tensor;
}

int main(void) {
  const heed_kernel* kernel = windowed_kernel();
  printf("%s, on %s, takes", kernel->name, kernel->back_end);
  for (size_t i = 0; i < kernel->parameter_count; ++i) printf(" %s", kernel->parameters[i]->name);
  printf("\n");

  /* With Q and K of 0, only the bias weighs the values. Each token's value is its position. */
  static float zeros[heads][tokens][width], values[heads][tokens][width];
  static float result[heads][tokens][width];
  float rates[heads] = {0.5F, 0.25F};
  for (int h = 0; h < heads; ++h) {
    for (int t = 0; t < tokens; ++t) values[h][t][0] = (float)t;
  }

  int64_t shape[] = {1, heads, tokens, width};
  const DLTensor q = floats(**zeros, 4, shape), k = q, v = floats(**values, 4, shape);
  const DLTensor out = floats(**result, 4, shape), slopes = floats(rates, 1, &shape[1]);
  const heed_argument arguments[] = {heed_tensor("q", &q),           heed_tensor("k", &k),
                                     heed_tensor("v", &v),           heed_tensor("out", &out),
                                     heed_tensor("slopes", &slopes), heed_integer("window", 2)};
  char message[512];
  if (windowed_run(arguments, 6, NULL, message, sizeof message) != HEED_OK) {
    fprintf(stderr, "%s\n", message);
    return EXIT_FAILURE;
  }

  for (int h = 0; h < heads; ++h) {
    const float before = expf(-rates[h]);
    const float expected = (1 * before + 2) / (before + 1);
    printf("head %d, last token: %f, expected %f\n", h, result[h][2][0], expected);
    if (!(fabsf(result[h][2][0] - expected) < 1e-5F)) return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
