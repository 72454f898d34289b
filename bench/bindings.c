// What bindings.py runs through the C interface, as the command would.
//
//   bindings embed MODEL OUTPUT < lines        writes raw F32
//   bindings chat MODEL OPTIONS PROMPT         streams the reply

#include <inferrel/inferrel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostBytes = 1 << 24, kMostLines = 1 << 16 };

static void check(inferrel_status status) {
  if (!status) return;
  fprintf(stderr, "%s\n", inferrel_last_error());
  exit(1);
}

static int embed(inferrel_model* model, const char* output) {
  static char text[kMostBytes];
  static inferrel_input lines[kMostLines];
  size_t count = 0;
  if (fread(text, 1, sizeof text - 1, stdin) == 0) return 1;
  for (char* line = strtok(text, "\n"); line && count < kMostLines; line = strtok(NULL, "\n"))
    lines[count++].text = line;
  const size_t values = count * inferrel_model_describe(model)->width;
  float* vectors = malloc(values * sizeof(float));
  check(inferrel_embed(model, lines, count, NULL, vectors));
  FILE* file = fopen(output, "wb");
  const int failed = !file || fwrite(vectors, sizeof(float), values, file) != values || fclose(file) != 0;
  free(vectors);
  return failed;
}

static int chat(inferrel_model* model, const char* options, const char* prompt) {
  const inferrel_message message = {"user", prompt};
  inferrel_stream* stream = NULL;
  inferrel_piece piece;
  check(inferrel_chat(model, &message, 1, options, &stream));
  do {
    check(inferrel_stream_next(stream, &piece));
    fwrite(piece.text, 1, piece.size, stdout);
    fflush(stdout);
  } while (piece.kind != INFERREL_END);
  putchar('\n');
  inferrel_stream_close(stream);
  return 0;
}

int main(int argc, char** argv) {
  if (argc < 4) return 0;  // to time the start alone
  inferrel_model* model = NULL;
  check(inferrel_model_open(argv[2], NULL, &model));
  const int status = argc == 4 ? embed(model, argv[3]) : chat(model, argv[3], argv[4]);
  inferrel_model_close(model);
  return status;
}
