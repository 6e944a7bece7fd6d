// Ingot's C API: runs a language model or an encoder inside your process.
//
// Failure. A function that can fail returns a status, and ingot_last_error() then says why. The
// library never prints, exits or lets an exception out. After a failure, outputs are unwritten and
// objects are as they were, unless the function says otherwise.
//
// Ownership. The library copies what it keeps, unless the function says otherwise. Each handle is
// closed once, in any order: a session keeps its model alive, and a chat its session.
//
// Threads. Any number of threads may use one model. A session and its chats take one call at a
// time, apart from ingot_session_cancel; a second one, even from a callback, is refused. No other
// call may be using a handle when it is closed.
//
// The process. Results do not depend on a thread's floating-point mode: each call, with its
// callbacks, runs in the standard one, and then restores the caller's. The library's threads take
// no signals. The child of a fork may use or close any handle that was in no call at that moment.
//
// Options. Start each struct from its _INIT macro, which sets `size`; later versions add fields at
// the end. A null pointer to options takes the defaults. All text is UTF-8.

#ifndef INGOT_H
#define INGOT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// It grows with each release that adds to this header. ingot_version() gives the library's own.
#define INGOT_VERSION 2
int32_t ingot_version(void);

typedef enum ingot_status {
  INGOT_OK = 0,
  INGOT_INVALID_ARGUMENT = 1,
  INGOT_NOT_FOUND = 2,
  INGOT_CORRUPT = 3,      // A file or a saved conversation is cut or damaged.
  INGOT_UNSUPPORTED = 4,  // Valid input that this library, or this machine, cannot handle.
  INGOT_IO = 5,
  INGOT_NUMERIC = 6,  // The model gave a NaN or an infinity.
  INGOT_CANCELLED = 7,
  INGOT_OUT_OF_MEMORY = 8,
  INGOT_CONTEXT_FULL = 9,
  INGOT_BUFFER_TOO_SMALL = 10,  // The size that is needed has been written.
  INGOT_INTERNAL = 11
} ingot_status;

// The message of this thread's last failure. Never null; it lasts until this thread's next one.
const char* ingot_last_error(void);

// Models

typedef struct ingot_model ingot_model;

// Calls task(argument) `count` times, on any threads, and returns when all the calls have. They
// never wait for each other, so they may also run one after another. If the waiting thread takes up
// other work meanwhile, any call on a session in that work is refused.
typedef void (*ingot_executor)(void* user, int32_t count, void (*task)(void*), void* argument);

// Gets a line that says what the library chose or did. It runs on the thread that called in.
typedef void (*ingot_log_sink)(void* user, const char* line);

typedef struct ingot_model_options {
  size_t size;
  // 0 takes one for each core that the process may use. The model's sessions share them: while one
  // has them, the others compute on their callers' threads. Idle threads sleep.
  int32_t threads;
  int32_t verify;           // If not 0, checks every tensor against its checksum.
  const char* isa;          // Such as "avx2". Null takes the fastest.
  ingot_executor executor;  // If set, the library starts no thread.
  ingot_log_sink log;
  void* user;  // For those two. It must last as long as the model and its sessions.
  // Null or "cpu", or in libingot_cuda "cuda": the calling thread's current GPU. A model there
  // takes no `isa` and no `executor`, and the child of a fork can neither use nor close it.
  const char* device;
} ingot_model_options;
#define INGOT_MODEL_OPTIONS_INIT {sizeof(ingot_model_options), 0, 0, NULL, NULL, NULL, NULL, NULL}

// Maps an .ingot file, or a float model's Hugging Face folder. Replace such a file by renaming
// another over it, and never write into it while it is open.
ingot_status ingot_model_open(const char* path, const ingot_model_options* options,
                              ingot_model** model);
// Views an .ingot file's bytes, which must stay unchanged until the model and its sessions are
// closed. They are read fastest from a multiple of 64.
ingot_status ingot_model_open_memory(const void* bytes, size_t size,
                                     const ingot_model_options* options, ingot_model** model);
// Gives a model that shares the base's weights and threads, and applies the adapter of an .ingot
// file, in place of any that the base has. The first call on a base may read all its weights.
ingot_status ingot_model_open_adapter(const ingot_model* base, const char* path,
                                      ingot_model** model);
// Like the other functions that close, it takes null too.
void ingot_model_close(ingot_model* model);

// The number of logits, and the most tokens that a session can hold. Each is 0 for null.
size_t ingot_model_vocabulary_size(const ingot_model* model);
size_t ingot_model_max_context(const ingot_model* model);

// Writes one fact as text, with a NUL after it, and the size that both need to `count`. The keys
// are "family", "scheme", "chat_template", "parameters", "bytes", "layers", "width",
// "vocabulary_size", "max_context", "has_adapter", "stop_tokens" (a JSON list) and "origin" (a JSON
// object of how it was made). Any other is INGOT_NOT_FOUND. Null gives them all, as a JSON object.
ingot_status ingot_model_metadata(const ingot_model* model, const char* key, char* value,
                                  size_t capacity, size_t* count);

enum {
  INGOT_TOKENIZE_START = 1,   // Adds the tokens that go around a whole text, such as BOS.
  INGOT_TOKENIZE_SPECIAL = 2  // Turns "<|im_end|>" and the like into control tokens.
};

// These two write the size that they need to `count`, whether or not it fits `capacity`. The text
// gets no terminating NUL.
ingot_status ingot_tokenize(const ingot_model* model, const char* text, size_t size, uint32_t flags,
                            int32_t* tokens, size_t capacity, size_t* count);
ingot_status ingot_detokenize(const ingot_model* model, const int32_t* tokens, size_t size,
                              char* text, size_t capacity, size_t* count);

// Sessions

// One conversation.
typedef struct ingot_session ingot_session;

typedef struct ingot_session_options {
  size_t size;
  size_t context;  // The most tokens that it holds. 0 takes the model's limit.
  size_t chunk;    // The most tokens in one pass over the weights. 0 takes 192, or 2048 on a GPU.
} ingot_session_options;
#define INGOT_SESSION_OPTIONS_INIT {sizeof(ingot_session_options), 0, 0}

// About the most memory that such a session takes, once it is full. It takes it as it fills.
ingot_status ingot_session_memory(const ingot_model* model, const ingot_session_options* options,
                                  size_t* bytes);
ingot_status ingot_session_open(const ingot_model* model, const ingot_session_options* options,
                                ingot_session** session);
void ingot_session_close(ingot_session* session);

// Each appends tokens, and computes the logits of the next. If one is not finite, that is
// INGOT_NUMERIC.
ingot_status ingot_session_prefill(ingot_session* session, const int32_t* tokens, size_t count);
ingot_status ingot_session_step(ingot_session* session, int32_t token);

// These two point into the session, until a call changes it. There are
// ingot_model_vocabulary_size() logits, from a prefill or a step until the next call that
// generates, even in vain, scores or rewinds.
ingot_status ingot_session_logits(ingot_session* session, const float** logits);
ingot_status ingot_session_tokens(ingot_session* session, const int32_t** tokens, size_t* count);

// Writes the log-probability of each of these tokens, in nats, after the session's and those before
// it. Their sum scores the continuation. The session holds some tokens, and keeps just those.
ingot_status ingot_session_score(ingot_session* session, const int32_t* tokens, size_t count,
                                 float* logprobs);

// Keeps the first `count` tokens.
ingot_status ingot_session_rewind(ingot_session* session, size_t count);

// Makes the call that is running on the session return INGOT_CANCELLED, within one chunk or token.
// If none is, it does nothing. Any thread may call it, and so may a signal handler.
void ingot_session_cancel(ingot_session* session);

// Writes the conversation with its cache, and the size that this needs to `count`.
ingot_status ingot_session_save(ingot_session* session, void* bytes, size_t capacity,
                                size_t* count);
// Replaces the conversation with one that a session of the same model saved. The first call of
// these two on a model reads and verifies all of its weights.
ingot_status ingot_session_restore(ingot_session* session, const void* bytes, size_t size);

// Generating

// Gets new text, in whole characters, with a NUL after it that `size` does not count. It lasts
// until the callback returns. Return 0 to go on, and anything else to stop.
typedef int (*ingot_text_callback)(void* user, const char* text, size_t size);

typedef struct ingot_generate_options {
  size_t size;
  size_t max_tokens;
  uint64_t seed;
  // They apply in this order. For each, a negative value takes the model's own. Where that is
  // greedy, setting top_k, top_p or min_p brings a temperature of 1.
  float repetition_penalty;  // Lowers each token that has occurred, but stop tokens. 1 is none.
  float temperature;         // 0 takes the likeliest token.
  int32_t top_k;             // Keeps the k likeliest tokens. 0 keeps all.
  float top_p;               // Keeps the fewest that together are this likely.
  float min_p;               // Keeps those with this share of the likeliest one's probability.
  int32_t lookup;            // If not 0, guesses ahead from the text so far, to save time.
  // The text ends before the first of these. The session keeps the tokens that spelled it.
  const char* const* stop_strings;
  size_t stop_string_count;
  ingot_text_callback on_text;
  void* user;
  // At most one of these four holds the text to a format. It then fits if it ends with
  // INGOT_STOP_TOKEN, and is cut short otherwise. What cannot be enforced is INGOT_UNSUPPORTED, as
  // all of them are in libingot_lean. A model keeps the latest ones compiled.
  const char* schema;   // A JSON Schema.
  const char* regex;    // It must match the whole text.
  const char* grammar;  // GBNF, which starts at the rule `root`.
  const char* const* choices;
  size_t choice_count;
} ingot_generate_options;
#define INGOT_GENERATE_OPTIONS_INIT \
  {sizeof(ingot_generate_options),  \
   128,                             \
   0,                               \
   -1,                              \
   -1,                              \
   -1,                              \
   -1,                              \
   -1,                              \
   0,                               \
   NULL,                            \
   0,                               \
   NULL,                            \
   NULL,                            \
   NULL,                            \
   NULL,                            \
   NULL,                            \
   NULL,                            \
   0}

typedef enum ingot_stop_reason {
  INGOT_STOP_TOKEN = 0,
  INGOT_STOP_MAX_TOKENS = 1,
  INGOT_STOP_CONTEXT_FULL = 2,
  INGOT_STOP_STRING = 3,
  INGOT_STOP_CALLBACK = 4
} ingot_stop_reason;

// Each appends the prompt, and then the tokens that it samples. `reason` may be null. A failure
// after the first new token leaves the session with the prompt and the new tokens so far.
//
// Control tokens in a text prompt count as such, so give a user's text to a chat instead.
ingot_status ingot_session_generate(ingot_session* session, const char* prompt, size_t size,
                                    const ingot_generate_options* options,
                                    ingot_stop_reason* reason);
ingot_status ingot_session_generate_from_tokens(ingot_session* session, const int32_t* prompt,
                                                size_t count, const ingot_generate_options* options,
                                                ingot_stop_reason* reason);

// Chat

// Lays out turns for a session, which then reads only what is new. No message's text ever becomes a
// token that the tokenizer marks as special.
typedef struct ingot_chat ingot_chat;

typedef struct ingot_chat_options {
  size_t size;
  const char* system;  // The system message. Null for none.
  // "chatml", "llama2", "llama3", "mistral" or "plain". Null takes the model's own chat template,
  // or if it has none, the one of these that its tokenizer fits.
  const char* format;
  // For a template that reads "date_string", such as "26 Jul 2024". Null leaves it to the template.
  const char* date;
  // What a message does when the context is full. If 0, it fails with INGOT_CONTEXT_FULL.
  int32_t drop_oldest_turns;
  int32_t reserved;  // 0.
  // A JSON object of the template's variables, such as {"enable_thinking": false}. Null for none.
  const char* variables;
} ingot_chat_options;
#define INGOT_CHAT_OPTIONS_INIT {sizeof(ingot_chat_options), NULL, NULL, NULL, 0, 0, NULL}

// The chat's first reply replaces whatever the session held, apart from a start that they share.
ingot_status ingot_chat_open(ingot_session* session, const ingot_chat_options* options,
                             ingot_chat** chat);
void ingot_chat_close(ingot_chat* chat);

// Adds the user's message, and generates the answer. If it is stopped or fails after some text, the
// chat keeps that text as the answer. Before any, the chat stays as it was, and its session may
// have been rewound.
ingot_status ingot_chat_reply(ingot_chat* chat, const char* message, size_t size,
                              const ingot_generate_options* options, ingot_stop_reason* reason);
// Adds an earlier turn without running the model, as when a chat is taken up again.
ingot_status ingot_chat_add_turn(ingot_chat* chat, const char* message, size_t message_size,
                                 const char* answer, size_t answer_size);
// How many of the latest turns it still holds. 0 for null, or while the session is in a call.
size_t ingot_chat_turns(ingot_chat* chat);

// Batches
//
// A batch runs requests as they come, with one pass over the weights for a token of each. A request
// gets the tokens that it would get alone, and its failure touches no other. A start of the prompt
// that another request has read is not read again.

typedef struct ingot_batch ingot_batch;

typedef struct ingot_batch_options {
  size_t size;
  size_t places;   // How many requests run at once. The others wait, in order.
  size_t context;  // Of each place. These two are as a session's, and so is each place's memory.
  size_t chunk;
} ingot_batch_options;
#define INGOT_BATCH_OPTIONS_INIT {sizeof(ingot_batch_options), 8, 0, 0}

typedef struct ingot_tool_call {
  const char* id;
  const char* name;
  const char* arguments;  // A JSON object.
} ingot_tool_call;

// All but the role may be null. No text of it ever becomes a special token.
typedef struct ingot_message {
  const char* role;  // "system", "developer", "user", "assistant" or "tool".
  const char* content;
  const char* reasoning;
  const ingot_tool_call* tool_calls;
  size_t tool_call_count;
  const char* tool_call_id;  // In a tool's message: the call that it answers.
} ingot_message;

typedef struct ingot_request {
  size_t size;
  // Exactly one of these three. Control tokens in a text prompt count as such.
  const ingot_message* messages;
  size_t message_count;
  const char* prompt;
  const int32_t* tokens;
  size_t token_count;
  // Null, or the batch's model with an adapter, from ingot_model_open_adapter().
  const ingot_model* model;
  // These go with messages. The last three are as a chat's.
  const char* tools;  // A JSON list, as OpenAI's protocol has it. Calls fit their tool's schema.
  const char* tool_choice;  // Null or "auto", "none", "required", or the name of the one to call.
  const char* format;
  const char* date;
  const char* variables;
  int32_t at_most_one_call;
  // Unless it is negative, each new token comes with its log-probability, and those of this many of
  // the likeliest tokens: 100 at most.
  int32_t logprobs;
} ingot_request;
#define INGOT_REQUEST_INIT \
  {sizeof(ingot_request), NULL, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, -1}

// In nats, of the model's own distribution: before any penalty, format or temperature.
typedef struct ingot_logprob {
  int32_t token;
  float logprob;
} ingot_logprob;

// What a step has added to one request. Later versions add fields at the end.
typedef struct ingot_update {
  int64_t request;
  // New text, in whole characters. Neither is null, and each has a NUL after its size.
  const char* content;
  size_t content_size;
  const char* reasoning;
  size_t reasoning_size;
  // A row for each new token, if they were asked for: the token's own, and then the likeliest.
  const ingot_logprob* logprobs;
  size_t logprob_rows;
  size_t logprob_columns;

  int32_t is_last;  // The rest is set only then.
  ingot_status status;
  const char* error;  // Empty if that is INGOT_OK. The rest is set only then.
  ingot_stop_reason stop_reason;
  int32_t is_cut_short;  // It then need not fit its format, and has no calls.
  const ingot_tool_call* tool_calls;
  size_t tool_call_count;
  const int32_t* tokens;  // All that it wrote.
  size_t token_count;
  size_t prompt_tokens;
  size_t reused_tokens;  // Those of the prompt that it did not have to read.
} ingot_update;

// The batch keeps its model alive. Closing it drops the requests that are left.
ingot_status ingot_batch_open(const ingot_model* model, const ingot_batch_options* options,
                              ingot_batch** batch);
void ingot_batch_close(ingot_batch* batch);

// Any thread may call these three at any time, also during a step.
//
// Checks the request, lays it out and compiles its format, and leaves the rest to the steps. The
// options have no `on_text`. Ids count up from 0, and `id` may be null.
ingot_status ingot_batch_add(ingot_batch* batch, const ingot_request* request,
                             const ingot_generate_options* options, int64_t* id);
// Unless the request has ended, a step soon ends it with INGOT_CANCELLED.
void ingot_batch_cancel(ingot_batch* batch, int64_t id);
// How many requests have not had their last update. 0 for null.
size_t ingot_batch_size(ingot_batch* batch);

// Takes each running request further, by a chunk of its prompt or by a token. It points to `count`
// pointers, perhaps none, which last until the next step. A second step at the same time is
// refused.
ingot_status ingot_batch_step(ingot_batch* batch, const ingot_update* const** updates,
                              size_t* count);

// Encoders
//
// These models read whole texts, and need no session. Any number of threads may call them on one
// model. A text's result has the same bits whatever other texts come with it. libingot_lean opens
// no encoder.

typedef enum ingot_task {
  INGOT_TASK_GENERATE = 0,  // It is no encoder.
  INGOT_TASK_EMBED = 1,
  INGOT_TASK_CLASSIFY = 2,  // With one label, it is also a reranker.
  INGOT_TASK_TAG = 3
} ingot_task;

// Null is taken for a model that generates.
ingot_task ingot_model_task(const ingot_model* model);
// The values of an embedding, or the number of labels. 0 for null, and for a model that generates.
size_t ingot_model_output_size(const ingot_model* model);
// Null unless the model has that label. It lasts as long as the model.
const char* ingot_model_label(const ingot_model* model, size_t index);

typedef struct ingot_text {
  const char* data;
  size_t size;
} ingot_text;

typedef struct ingot_encode_options {
  size_t size;
  size_t
      max_tokens;  // Where a text or a pair is cut, with its marks. 0 takes the model's own limit.
  // Not for ingot_tag: what goes before each text or query, by its name in the model, such as
  // "query", or spelled out. If both are null, it is the model's default prompt, if it has one.
  const char* prompt_name;
  const char* prompt;
  // If not 0, "[SEP]" and the like in a text become special tokens. Leave it 0 for users' text.
  int32_t special_tokens;
  int32_t reserved;  // 0.
} ingot_encode_options;
#define INGOT_ENCODE_OPTIONS_INIT {sizeof(ingot_encode_options), 0, NULL, NULL, 0, 0}

// These three write ingot_model_output_size() values for each of the `count` texts. `capacity`
// counts floats, and too few are INGOT_INVALID_ARGUMENT. Unless `cut_tokens` is null, it gets a
// number for each text: how many of its tokens did not fit. If it is null and any did not, the log
// is told.
ingot_status ingot_embed(const ingot_model* model, const ingot_text* texts, size_t count,
                         const ingot_encode_options* options, float* embeddings, size_t capacity,
                         size_t* cut_tokens);
// `seconds` is null, or pairs each text with another.
ingot_status ingot_classify(const ingot_model* model, const ingot_text* texts,
                            const ingot_text* seconds, size_t count,
                            const ingot_encode_options* options, float* scores, size_t capacity,
                            size_t* cut_tokens);
// The higher a document's score, the better it fits the query.
ingot_status ingot_rerank(const ingot_model* model, ingot_text query, const ingot_text* documents,
                          size_t count, const ingot_encode_options* options, float* scores,
                          size_t capacity, size_t* cut_tokens);

typedef struct ingot_span {
  size_t text;   // Its index among the texts.
  size_t begin;  // In bytes of that text.
  size_t end;
  const char* label;  // Without "B-" or the like. It lasts as long as the model.
  float score;
  int32_t reserved;
} ingot_span;

// Writes the labelled spans of all the texts, in order, and their number to `span_count`, whether
// or not it fits `capacity`. There are never more than the texts have bytes.
ingot_status ingot_tag(const ingot_model* model, const ingot_text* texts, size_t count,
                       const ingot_encode_options* options, ingot_span* spans, size_t capacity,
                       size_t* span_count, size_t* cut_tokens);

#ifdef __cplusplus
}
#endif

#endif
