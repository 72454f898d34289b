// inferrel's C interface. docs/c.md is its manual, and lists the options.
//
// - Any thread may call any function. Calls on one model from several threads share its batches.
// - Strings and paths are UTF-8. `options` is the text of a JSON object, or NULL.
// - Handles may be closed in any order, each once no call on it is running. Closing NULL does nothing.

#ifndef INFERREL_INFERREL_H
#define INFERREL_INFERREL_H

#include <stddef.h>
#include <stdint.h>

// NOLINTBEGIN(modernize-use-using, modernize-redundant-void-arg, readability-identifier-naming): this is C

#ifdef __cplusplus
extern "C" {
#endif

typedef enum inferrel_status {
  INFERREL_OK = 0,
  INFERREL_FAILED = 1,           ///< The input, a file or the model is at fault.
  INFERREL_PROMPT_TOO_LONG = 2,  ///< For the context.
  INFERREL_OUT_OF_MEMORY = 3,
  INFERREL_INTERRUPTED = 4,  ///< By the thread's watcher.
  INFERREL_INTERNAL_ERROR = 5
} inferrel_status;

/// Why this thread's last failed call failed. It lasts until the next one does.
const char* inferrel_last_error(void);

const char* inferrel_version(void);

/// The names of the architectures, counted from 0, and then NULL.
const char* inferrel_architecture(size_t number);

/// Frees what a function below says must be freed.
void inferrel_free(void* memory);

/// Hears of the progress of downloads and indexing, and of other long calls with `task` NULL, about every 40 ms.
/// To return other than 0 interrupts the call.
typedef int (*inferrel_watcher)(void* user, const char* task, int64_t done, int64_t total);

/// Sets the watcher of the calling thread's calls, which runs on that thread. NULL removes it.
void inferrel_watch(inferrel_watcher watcher, void* user);

/// For the child of a fork, where the parent's handles have no threads: they now fail, and new ones work.
void inferrel_after_fork(void);

// Models

typedef struct inferrel_model inferrel_model;

enum {
  INFERREL_CAN_GENERATE = 1,
  INFERREL_CAN_CHAT = 2,
  INFERREL_CAN_EMBED_TEXT = 4,
  INFERREL_CAN_EMBED_AUDIO = 8,
  INFERREL_CAN_RERANK = 16
};

/// A number that does not apply to the model is 0.
typedef struct inferrel_model_info {
  const char* architecture;
  unsigned capabilities;   ///< A sum of INFERREL_CAN_ values.
  int64_t context_length;  ///< The most tokens in a prompt with its reply, or in an input.
  int64_t vocabulary;
  int64_t width;                      ///< Of its vectors.
  int64_t sample_rate;                ///< At which it hears.
  const char* noncommercial_licence;  ///< The weights' licence if that is known to forbid commercial use, or "".
} inferrel_model_info;

/// `name` is a GGUF file, a folder, owner/name[:quant] on the Hugging Face hub, or a name that Ollama has stored.
inferrel_status inferrel_model_open(const char* name, const char* options, inferrel_model** model);
void inferrel_model_close(inferrel_model* model);

/// It lasts as long as the handle.
const inferrel_model_info* inferrel_model_describe(const inferrel_model* model);

enum {
  INFERREL_NO_FRAME = 1,      ///< Adds no BOS, [CLS] or the like.
  INFERREL_PARSE_SPECIAL = 2  ///< Reads the text of a special token as that token.
};

/// `flags` is a sum of the above. Free `tokens`.
inferrel_status inferrel_tokenize(inferrel_model* model, const char* text, size_t size, unsigned flags,
                                  int32_t** tokens, size_t* count);

/// Special tokens are spelt out. Free `text`, which a NUL follows.
inferrel_status inferrel_detokenize(inferrel_model* model, const int32_t* tokens, size_t count, char** text,
                                    size_t* size);

// Generation

/// A reply that is being written, whether or not anybody reads it.
typedef struct inferrel_stream inferrel_stream;

typedef struct inferrel_message {
  const char* role;
  const char* content;
} inferrel_message;

/// Starts to continue a text, in which special tokens are read as such. If `prompt` is NULL, the options have it.
inferrel_status inferrel_generate(inferrel_model* model, const char* prompt, const char* options,
                                  inferrel_stream** stream);

/// Starts the assistant's next turn. The messages follow those of the options, which may hold tool calls too.
inferrel_status inferrel_chat(inferrel_model* model, const inferrel_message* messages, size_t count,
                              const char* options, inferrel_stream** stream);

typedef enum inferrel_piece_kind {
  INFERREL_END = 0,
  INFERREL_TEXT = 1,
  INFERREL_REASONING = 2,
  INFERREL_TOOL_NAME = 3,      ///< A tool call starts.
  INFERREL_TOOL_ARGUMENTS = 4  ///< Those of one call join to a JSON object.
} inferrel_piece_kind;

typedef struct inferrel_piece {
  inferrel_piece_kind kind;
  const char* text;  ///< Whole characters, which a NUL follows.
  size_t size;
} inferrel_piece;

/// Waits for the next piece, which lasts until the next call for one.
inferrel_status inferrel_stream_next(inferrel_stream* stream, inferrel_piece* piece);

typedef struct inferrel_tool_call {
  const char* id;
  const char* name;
  const char* arguments;  ///< A JSON object, unless the reply was cut short.
} inferrel_tool_call;

typedef struct inferrel_reply {
  const char* text;
  size_t text_size;
  const char* reasoning;
  size_t reasoning_size;
  const inferrel_tool_call* tool_calls;
  size_t tool_call_count;
  const int32_t* tokens;  ///< Without the one that ends a text.
  const float* logprobs;  ///< Of each token, or NULL unless the option `logprobs` is true.
  size_t token_count;
  const char* finish_reason;  ///< "stop", "length", "tool_calls" or "cancelled".
  int64_t prompt_tokens;
  int64_t cached_tokens;
  double prompt_seconds;
  double generation_seconds;
} inferrel_reply;

/// Waits for the whole reply, which lasts as long as the stream. Pieces that were not read are dropped.
inferrel_status inferrel_stream_wait(inferrel_stream* stream, const inferrel_reply** reply);

/// Ends the reply at the model's next step. It does not wait, even if another thread is in a call on the stream.
void inferrel_stream_cancel(inferrel_stream* stream);

/// Cancels too.
void inferrel_stream_close(inferrel_stream* stream);

// Vectors

/// Set one of the first three, and leave the rest that does not apply 0.
typedef struct inferrel_input {
  const char* text;
  const char* path;     ///< Of a recording if the model hears, and else of a text.
  const float* values;  ///< One channel's samples, from -1 to 1; or, for a search, a vector.
  size_t size;          ///< The number of values, or of the text's bytes. A text of size 0 ends at its NUL.
  int64_t sample_rate;
} inferrel_input;

/// Fills `vectors` with a row of the model's `width` for each input.
inferrel_status inferrel_embed(inferrel_model* model, const inferrel_input* inputs, size_t count, const char* options,
                               float* vectors);

typedef struct inferrel_score {
  size_t index;  ///< Of the document.
  float score;   ///< From 0 to 1.
  float logit;
} inferrel_score;

/// Fills `scores` with one for each document, best first. The inputs are texts or text files.
inferrel_status inferrel_rerank(inferrel_model* model, const inferrel_input* query, const inferrel_input* documents,
                                size_t count, inferrel_score* scores);

// Indexes

typedef struct inferrel_index inferrel_index;

/// `path` is an index file, or a folder that has or gets one. If `model` is NULL, the one that the index names is
/// opened when it is first needed.
inferrel_status inferrel_index_open(const char* path, inferrel_model* model, const char* options,
                                    inferrel_index** index);
void inferrel_index_close(inferrel_index* index);

/// Brings the index up to date with a folder, as `inferrel index` does. Free `report`, which is a JSON object.
inferrel_status inferrel_index_update(inferrel_index* index, const char* folder, const char* options, char** report);

/// Stores a row of `vectors` under each name, in place of any that has it.
inferrel_status inferrel_index_add(inferrel_index* index, const char* const* names, size_t count, const float* vectors,
                                   size_t width);
inferrel_status inferrel_index_remove(inferrel_index* index, const char* const* names, size_t count);

typedef struct inferrel_hit {
  const char* name;  ///< For a file, its path.
  float score;       ///< The cosine of its best window.
  double start;      ///< That window's seconds in a recording, or its first and last line in a text.
  double end;
} inferrel_hit;

/// Finds the `wanted` best matches for words, a file or a vector. Free `hits`.
inferrel_status inferrel_index_search(inferrel_index* index, const inferrel_input* query, size_t wanted,
                                      inferrel_hit** hits, size_t* count);

/// Embeds files of a folder for `inferrel index --import`. Free `records`, which has a line of JSON for each name.
inferrel_status inferrel_index_records(inferrel_model* model, const char* folder, const char* const* names,
                                       size_t count, char** records);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-use-using, modernize-redundant-void-arg, readability-identifier-naming)

#endif
