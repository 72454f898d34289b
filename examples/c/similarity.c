// Prints how alike two texts are, from -1 to 1: similarity MODEL TEXT TEXT

#include <inferrel/inferrel.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  if (argc != 4) {
    fputs("usage: similarity MODEL TEXT TEXT\n", stderr);
    return 2;
  }
  inferrel_model* model = NULL;
  if (inferrel_model_open(argv[1], NULL, &model)) {
    fprintf(stderr, "%s\n", inferrel_last_error());
    return 1;
  }
  const int64_t width = inferrel_model_describe(model)->width;
  const inferrel_input texts[] = {{.text = argv[2]}, {.text = argv[3]}};
  float* vectors = calloc(2 * width, sizeof(float));
  const inferrel_status status = inferrel_embed(model, texts, 2, NULL, vectors);
  if (status) {
    fprintf(stderr, "%s\n", inferrel_last_error());
  } else {
    double cosine = 0;  // both have length 1
    for (int64_t i = 0; i < width; ++i) cosine += vectors[i] * vectors[width + i];
    printf("%.6f\n", cosine);
  }
  free(vectors);
  inferrel_model_close(model);
  return status ? 1 : 0;
}
