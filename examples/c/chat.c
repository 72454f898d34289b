// Streams a model's answer: chat MODEL QUESTION

#include <inferrel/inferrel.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: chat MODEL QUESTION\n", stderr);
    return 2;
  }
  const inferrel_message question = {"user", argv[2]};
  inferrel_model* model = NULL;
  inferrel_stream* stream = NULL;
  inferrel_piece piece;

  inferrel_status status = inferrel_model_open(argv[1], NULL, &model);
  if (!status) status = inferrel_chat(model, &question, 1, "{\"temperature\": 0, \"max_tokens\": 64}", &stream);
  while (!status) {
    status = inferrel_stream_next(stream, &piece);
    if (piece.kind == INFERREL_END) break;
    if (piece.kind == INFERREL_TEXT) fwrite(piece.text, 1, piece.size, stdout);
    fflush(stdout);
  }
  if (status) {
    fprintf(stderr, "%s\n", inferrel_last_error());
  } else {
    putchar('\n');
  }
  inferrel_stream_close(stream);
  inferrel_model_close(model);
  return status ? 1 : 0;
}
