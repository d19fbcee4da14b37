/*
 * netbag: bootstrapped ensembles of neural networks, and single networks for your own loop.
 *
 * Status.    A call that can fail returns a netbag_status, and takes `error` last. On failure, unless
 *            `error` is NULL, *error gets a new object with the message. Every handle stays usable.
 * Inputs.    Arrays, strings and structs are borrowed for the call, and must not change during it.
 *            Strings are UTF-8 and end in NUL. A pointer may be NULL only where its comment says so.
 * Options.   `options`, `query` and `control` are JSON objects. NULL means the defaults.
 * Outputs.   Handles, text and single numbers are written only on success. A buffer comes with its
 *            length in elements, must not overlap an input, and holds nothing useful after a failure.
 * Ownership. Each handle or text that you get is yours. Free it once, with the function named for its
 *            type, which also accepts NULL. No object depends on another, so the order is free.
 * Callbacks. They run on the calling thread, in its floating-point mode, and only during the call.
 *            They must return: no longjmp, and no C++ exception (netbag.hpp takes care of that).
 *
 * The library never prints, exits, unwinds into its host or installs a signal handler.
 */

#ifndef NETBAG_H
#define NETBAG_H

/* Generated from rust/netbag-c by `make header`. Do not edit. */

#include <stddef.h>
#include <stdint.h>

/**
 * Rises when a struct or a function changes, and is the number in the library's soname.
 */
#define NETBAG_ABI_VERSION 1

/**
 * The `dtype` of a matrix of float.
 */
#define NETBAG_F32 32

/**
 * The `dtype` of a matrix of double.
 */
#define NETBAG_F64 64

/**
 * From a progress callback: go on.
 */
#define NETBAG_CONTINUE 0

/**
 * From a progress callback: stop, and keep the finished members, or a sequence model's best weights so far.
 * Where there are none, or the call has no partial result, it ends with NETBAG_ERROR_CANCELLED.
 */
#define NETBAG_FINISH 1

/**
 * From a progress callback: stop with NETBAG_ERROR_CANCELLED. Any unknown value does the same.
 */
#define NETBAG_CANCEL 2

/**
 * A row of history is: member (from 1), epoch, step, training loss, validation loss.
 */
#define NETBAG_HISTORY_COLUMNS 5

/**
 * From `next`: the batch has been filled in.
 */
#define NETBAG_BATCH_READY 0

/**
 * From `next`: there are no more batches.
 */
#define NETBAG_BATCH_END 1

/**
 * What a call returns.
 */
typedef enum netbag_status {
    NETBAG_OK = 0,
    /**
     * A null pointer, a zero or overflowing size, a short buffer, or text that is not UTF-8.
     */
    NETBAG_ERROR_ARGUMENT = 1,
    /**
     * Bad JSON, or an option that is unknown, out of range or at odds with another.
     */
    NETBAG_ERROR_OPTION = 2,
    /**
     * The data has the wrong shape, or a value that cannot be used.
     */
    NETBAG_ERROR_DATA = 3,
    /**
     * A loss or a gradient was not finite. No weight was changed.
     */
    NETBAG_ERROR_DIVERGED = 4,
    /**
     * A callback asked to stop.
     */
    NETBAG_ERROR_CANCELLED = 5,
    /**
     * The work does not fit `memory_limit`, or an allocation failed.
     */
    NETBAG_ERROR_MEMORY = 6,
    /**
     * A file could not be read or written.
     */
    NETBAG_ERROR_IO = 7,
    /**
     * A file is damaged, or is not one of ours.
     */
    NETBAG_ERROR_FORMAT = 8,
    /**
     * The engine or the device is missing, or cannot run this network.
     */
    NETBAG_ERROR_ENGINE = 9,
    /**
     * Another call is using the trainer or the folder.
     */
    NETBAG_ERROR_BUSY = 10,
    /**
     * A callback reported a failure.
     */
    NETBAG_ERROR_CALLBACK = 11,
    /**
     * A fault in netbag.
     */
    NETBAG_ERROR_INTERNAL = 12,
} netbag_status;

/**
 * A fitted ensemble.
 *
 * Owner: the caller, until netbag_ensemble_free.
 * Lifetime: independent of the data, and of any ensemble that it was grown or merged from.
 * Threads: it never changes, so any number of threads may use it at once.
 */
typedef struct netbag_ensemble netbag_ensemble;

/**
 * Why a call failed.
 *
 * Owner: the caller, until netbag_error_free.
 * Lifetime: independent of the call and of every other object.
 * Threads: it never changes, so threads may share it.
 */
typedef struct netbag_error netbag_error;

/**
 * For each item of a source, in order, the tokens or the text that follow it.
 *
 * Owner: the caller, until netbag_generated_free.
 * Lifetime: independent of the model and the source. Pointers from it last as long as it does.
 * Threads: it never changes, so any number of threads may use it at once.
 */
typedef struct netbag_generated netbag_generated;

/**
 * A fitted Transformer or mLSTM. Fitting and running one need the torch engine.
 *
 * Owner: the caller, until netbag_sequence_model_free.
 * Lifetime: independent of its source.
 * Threads: it never changes, so any number of threads may use it at once.
 */
typedef struct netbag_sequence_model netbag_sequence_model;

/**
 * A copy of a trainer's weights, optimiser state and step. Later steps do not change it.
 *
 * Owner: the caller, until netbag_snapshot_free.
 * Lifetime: independent of its trainer.
 * Threads: it never changes, so threads may share it.
 */
typedef struct netbag_snapshot netbag_snapshot;

/**
 * Texts, or pairs of a source sequence and its target.
 *
 * Owner: the caller, until netbag_source_free.
 * Lifetime: independent of the arrays or files that it was made from, and of any model.
 * Threads: it never changes, so any number of threads may use it at once.
 */
typedef struct netbag_source netbag_source;

/**
 * One network with its optimiser, for your own loop. It is a reference: steps change it in place.
 * It takes numbers as they are, without scaling, factors or missing values.
 *
 * Owner: the caller, until netbag_trainer_free.
 * Lifetime: independent of its batches and its snapshots.
 * Threads: any thread may use it, one call at a time. A call made while another is running, or from inside
 * one of its callbacks, does nothing and returns NETBAG_ERROR_BUSY.
 */
typedef struct netbag_trainer netbag_trainer;

/**
 * What all of the process's fits, ensembles, trainers and snapshots hold in arrays. A plain value.
 */
typedef struct netbag_memory {
    size_t live_tensors;
    size_t live_bytes;
    size_t peak_bytes;
} netbag_memory;

/**
 * The labels of a factor's levels. A `count` of 0 marks a numeric column. Borrowed, like its matrix.
 */
typedef struct netbag_levels {
    const char *const *labels;
    size_t count;
} netbag_levels;

/**
 * A view of your numbers, in which NaN means missing. Element (i, j) is
 * `values[i * row_stride + j * column_stride]`, so strides count elements, and may be negative.
 *
 * Owner: you own the struct and all that it points at.
 * Lifetime: one call. Nothing keeps a pointer into it.
 * Threads: it is only read, perhaps by several of our threads at once.
 */
typedef struct netbag_matrix {
    const void *values;
    /**
     * NETBAG_F32 or NETBAG_F64.
     */
    uint32_t dtype;
    size_t rows;
    size_t columns;
    ptrdiff_t row_stride;
    ptrdiff_t column_stride;
    /**
     * NULL, or a name for each column. An empty one is no name. Names that a model has too are honoured.
     */
    const char *const *names;
    /**
     * NULL, or an entry for each column. A factor's values are positions among its levels, from 0.
     */
    const struct netbag_levels *levels;
} netbag_matrix;

/**
 * Rows of data. Leave a matrix zeroed to omit it. Calls that only predict do not read `y` or `weights`.
 * Borrowed, like its matrices.
 */
typedef struct netbag_data {
    /**
     * The predictors.
     */
    struct netbag_matrix x;
    /**
     * The outcomes, or one factor of classes.
     */
    struct netbag_matrix y;
    /**
     * One column of case weights.
     */
    struct netbag_matrix weights;
    /**
     * One column, added to the network's output on the scale of the link.
     */
    struct netbag_matrix offset;
} netbag_data;

/**
 * How far a call has come. Ours, and valid only inside the callback that gets it.
 */
typedef struct netbag_progress {
    /**
     * From 0 to 1.
     */
    double fraction;
    uint64_t members_finished;
    uint64_t members;
} netbag_progress;

/**
 * Watches a long call. Yours, and borrowed for that call. Wherever one is taken, it may be NULL.
 */
typedef struct netbag_monitor {
    /**
     * Runs before the work starts and then every 50 ms. Returns NETBAG_CONTINUE, NETBAG_FINISH or NETBAG_CANCEL.
     */
    int (*on_progress)(void *user, const struct netbag_progress *progress);
    void *user;
} netbag_monitor;

/**
 * The counts that size an ensemble's outputs. A plain value.
 */
typedef struct netbag_sizes {
    /**
     * Without those that diverged.
     */
    size_t members;
    size_t predictors;
    /**
     * Of the training data, and so of an out-of-bag prediction.
     */
    size_t rows;
    size_t kept_rows;
    size_t history_rows;
} netbag_sizes;

/**
 * A trainer's sizes and how far it has come. A plain value.
 */
typedef struct netbag_trainer_state {
    size_t features;
    size_t outputs;
    /**
     * The numbers in a row of a prediction.
     */
    size_t predictions;
    /**
     * The numbers in a row that a netbag_loss gets.
     */
    size_t network_outputs;
    /**
     * The numbers in all parameters together.
     */
    size_t parameters;
    uint64_t steps;
    /**
     * The rows whose gradient has been accumulated and not yet applied.
     */
    uint64_t waiting_rows;
    double learn_rate;
    /**
     * Over all batches since the last reset, weighted by their rows. NaN before the first.
     */
    double mean_loss;
    /**
     * The same, with each batch counting 2% less than the one after it.
     */
    double moving_loss;
    /**
     * The most rows of a batch that are computed at once.
     */
    size_t piece_rows;
    /**
     * How often `piece_rows` has been halved because an allocation failed.
     */
    size_t retries;
} netbag_trainer_state;

/**
 * A loss of your own. Yours, and borrowed for one call. Wherever one is taken, NULL means the family's.
 * With one, the batch's `y` is not read, and it may have no `weights` or `offset`.
 */
typedef struct netbag_loss {
    /**
     * Gets the network's outputs before any link, row by row. Writes the batch's mean loss to `value`, and
     * that mean's derivative by each output to `gradient`, which starts at zero. Both arrays are ours, and
     * valid only inside the callback. Returns 0, or anything else to fail with NETBAG_ERROR_CALLBACK.
     */
    int (*compute)(void *user,
                   const double *outputs,
                   size_t rows,
                   size_t columns,
                   double *value,
                   double *gradient);
    void *user;
} netbag_loss;

/**
 * Batches that a trainer pulls from you. Yours, and borrowed for one call.
 */
typedef struct netbag_batches {
    /**
     * Fills in `batch`, which starts zeroed. What it points at must stay unchanged until the next `next`, or
     * the end of the call. Returns NETBAG_BATCH_READY, NETBAG_BATCH_END, or anything else to fail with
     * NETBAG_ERROR_CALLBACK.
     */
    int (*next)(void *user, struct netbag_data *batch);
    /**
     * May be NULL. Runs after each step. Returns NETBAG_CONTINUE, NETBAG_FINISH or NETBAG_CANCEL.
     */
    int (*on_step)(void *user, double loss, const struct netbag_trainer_state *state);
    void *user;
} netbag_batches;

/**
 * One pair. Yours, and borrowed for one call. Ids are from 0 to 16777215, and none is reserved.
 */
typedef struct netbag_example {
    /**
     * `length` ids, or NULL for a source of vectors.
     */
    const uint32_t *ids;
    /**
     * `length` finite vectors, one after another, or NULL for a source of ids.
     */
    const float *vectors;
    /**
     * At least 1.
     */
    size_t length;
    /**
     * May be NULL if `target_length` is 0, as for a source that is only to be decoded.
     */
    const uint32_t *target;
    size_t target_length;
} netbag_example;

/**
 * How well a model predicts a source. A plain value.
 */
typedef struct netbag_evaluation {
    /**
     * The mean negative log probability of a token, in nats. The end of a sequence is a token.
     */
    double loss;
    /**
     * The same in bits for texts, and NaN for pairs.
     */
    double bits_per_byte;
    uint64_t tokens;
} netbag_evaluation;

/**
 * The counts that size a sequence model's outputs. A plain value.
 */
typedef struct netbag_sequence_sizes {
    /**
     * Without those that diverged.
     */
    size_t members;
    size_t history_rows;
    /**
     * 0 for a Transformer.
     */
    size_t embedding_width;
} netbag_sequence_sizes;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The message, which lives as long as `error`. It is empty for NULL.
 */
const char *netbag_error_message(const struct netbag_error *error);

void netbag_error_free(struct netbag_error *error);

/**
 * Frees text that came through a `char **`. The text must not have been changed.
 */
void netbag_text_free(char *text);

/**
 * The NETBAG_ABI_VERSION that the library was built with.
 */
uint32_t netbag_abi_version(void);

/**
 * A JSON object: `version`, `instruction_set`, the default `threads`, and the state of the `torch` engine.
 */
enum netbag_status netbag_info(char **json, struct netbag_error **error);

enum netbag_status netbag_memory_usage(struct netbag_memory *usage, struct netbag_error **error);

/**
 * Lowers `peak_bytes` to `live_bytes`.
 */
void netbag_memory_reset_peak(void);

/**
 * A view of doubles that are stored row by row.
 */
struct netbag_matrix netbag_matrix_f64(const double *values, size_t rows, size_t columns);

/**
 * A view of floats that are stored row by row.
 */
struct netbag_matrix netbag_matrix_f32(const float *values, size_t rows, size_t columns);

/**
 * Fits an ensemble. Without a `seed` in the options, the seed is 0. Several fits may run at once.
 *
 * `ahead` is NULL, or the rows to predict when `control.keep` is "predictions".
 */
enum netbag_status netbag_ensemble_fit(const struct netbag_data *data,
                                       const struct netbag_data *ahead,
                                       const char *options,
                                       const struct netbag_monitor *monitor,
                                       struct netbag_ensemble **ensemble,
                                       struct netbag_error **error);

/**
 * The workers, micro-batches and bytes that the same netbag_ensemble_fit would use, as a JSON object.
 */
enum netbag_status netbag_ensemble_plan(const struct netbag_data *data,
                                        const struct netbag_data *ahead,
                                        const char *options,
                                        const struct netbag_monitor *monitor,
                                        char **json,
                                        struct netbag_error **error);

/**
 * Makes a new ensemble with `times` more members. `data` and `ahead` must be those of the fit.
 */
enum netbag_status netbag_ensemble_grow(const struct netbag_ensemble *ensemble,
                                        const struct netbag_data *data,
                                        const struct netbag_data *ahead,
                                        size_t times,
                                        const char *control,
                                        const struct netbag_monitor *monitor,
                                        struct netbag_ensemble **grown,
                                        struct netbag_error **error);

/**
 * Joins `count` fits of the same data and options. They must differ in `seed` or `first_member`.
 */
enum netbag_status netbag_ensemble_merge(const struct netbag_ensemble *const *parts,
                                         size_t count,
                                         struct netbag_ensemble **merged,
                                         struct netbag_error **error);

/**
 * Writes a model file, which R reads too. A failure leaves any old file whole.
 */
enum netbag_status netbag_ensemble_save(const struct netbag_ensemble *ensemble,
                                        const char *path,
                                        struct netbag_error **error);

enum netbag_status netbag_ensemble_load(const char *path,
                                        struct netbag_ensemble **ensemble,
                                        struct netbag_error **error);

void netbag_ensemble_free(struct netbag_ensemble *ensemble);

/**
 * Predicts new rows, and writes netbag_ensemble_width numbers for each, row by row.
 *
 * The default `query` gives the mean of each outcome, or the position of the likeliest class, from 0.
 * `warnings` may be NULL. It gets NULL, or a JSON array of sentences, such as for levels new to the model.
 */
enum netbag_status netbag_ensemble_predict(const struct netbag_ensemble *ensemble,
                                           const struct netbag_data *rows,
                                           const char *query,
                                           const struct netbag_monitor *monitor,
                                           double *output,
                                           size_t length,
                                           char **warnings,
                                           struct netbag_error **error);

/**
 * Predicts each row of the training data from the members that left it out, or gives NaN if none did.
 */
enum netbag_status netbag_ensemble_predict_out_of_bag(const struct netbag_ensemble *ensemble,
                                                      const char *query,
                                                      double *output,
                                                      size_t length,
                                                      struct netbag_error **error);

/**
 * Predicts the rows that the fit was given as `ahead`.
 */
enum netbag_status netbag_ensemble_predict_kept(const struct netbag_ensemble *ensemble,
                                                const char *query,
                                                double *output,
                                                size_t length,
                                                struct netbag_error **error);

/**
 * The number of columns in the answer to a query.
 */
enum netbag_status netbag_ensemble_width(const struct netbag_ensemble *ensemble,
                                         const char *query,
                                         size_t *width,
                                         struct netbag_error **error);

/**
 * The names of those columns, as a JSON array.
 */
enum netbag_status netbag_ensemble_column_names(const struct netbag_ensemble *ensemble,
                                                const char *query,
                                                char **json,
                                                struct netbag_error **error);

enum netbag_status netbag_ensemble_sizes(const struct netbag_ensemble *ensemble,
                                         struct netbag_sizes *sizes,
                                         struct netbag_error **error);

/**
 * Writes a row of NETBAG_HISTORY_COLUMNS numbers for each validation of each member.
 */
enum netbag_status netbag_ensemble_history(const struct netbag_ensemble *ensemble,
                                           double *output,
                                           size_t length,
                                           struct netbag_error **error);

/**
 * A JSON object with the settings, predictors, classes, layers, members and `out_of_bag` metrics. It also
 * counts the members that `diverged` and the rows dropped for `missing_outcomes`.
 */
enum netbag_status netbag_ensemble_summary(const struct netbag_ensemble *ensemble,
                                           char **json,
                                           struct netbag_error **error);

/**
 * Out-of-bag error against ensemble size, as a JSON array of `[members, metrics]`.
 */
enum netbag_status netbag_ensemble_error_curve(const struct netbag_ensemble *ensemble,
                                               char **json,
                                               struct netbag_error **error);

/**
 * Out-of-bag permutation importance, as a JSON array with the most important variable first.
 * `data` must be that of the fit. `query` takes `groups`, `level` and `control`.
 */
enum netbag_status netbag_ensemble_importance(const struct netbag_ensemble *ensemble,
                                              const struct netbag_data *data,
                                              const char *query,
                                              const struct netbag_monitor *monitor,
                                              char **json,
                                              struct netbag_error **error);

/**
 * Effects averaged over `rows` by their `weights`, as a JSON array of points with their bands. If the rows
 * have levels that training did not, the first point also has `warnings`. `query` takes `variables`,
 * `method` ("pdp", "ale" or "ame"), `grid_size`, `sample_rows`, `level` and `control`.
 */
enum netbag_status netbag_ensemble_effects(const struct netbag_ensemble *ensemble,
                                           const struct netbag_data *rows,
                                           const char *query,
                                           const struct netbag_monitor *monitor,
                                           char **json,
                                           struct netbag_error **error);

/**
 * `outputs` is the number of outcomes, or of classes for the multinomial family. For a Transformer, `features`
 * and `outputs` are its `source_size` and `target_size`, and for an mLSTM both are 256. Without a `seed` in the
 * options, the seed is 0.
 */
enum netbag_status netbag_trainer_new(size_t features,
                                      size_t outputs,
                                      const char *options,
                                      struct netbag_trainer **trainer,
                                      struct netbag_error **error);

enum netbag_status netbag_trainer_get_state(struct netbag_trainer *trainer,
                                            struct netbag_trainer_state *state,
                                            struct netbag_error **error);

enum netbag_status netbag_trainer_set_learn_rate(struct netbag_trainer *trainer,
                                                 double learn_rate,
                                                 struct netbag_error **error);

/**
 * Starts `mean_loss` and `moving_loss` afresh.
 */
enum netbag_status netbag_trainer_reset_loss(struct netbag_trainer *trainer, struct netbag_error **error);

/**
 * Writes the whole trainer, with its optimiser's state. A failure leaves any old file whole.
 */
enum netbag_status netbag_trainer_save(struct netbag_trainer *trainer,
                                       const char *path,
                                       struct netbag_error **error);

/**
 * Reads a trainer. With a NULL `control`, it runs with the engine and threads that it was saved with.
 */
enum netbag_status netbag_trainer_load(const char *path,
                                       const char *control,
                                       struct netbag_trainer **trainer,
                                       struct netbag_error **error);

/**
 * From inside one of the trainer's own callbacks, this takes effect when the running call returns.
 */
void netbag_trainer_free(struct netbag_trainer *trainer);

/**
 * Adds a batch to any waiting gradient and updates the weights. `value` may be NULL, or gets the batch's mean
 * loss before the update. On NETBAG_ERROR_DIVERGED no weight changes, and the waiting gradient is dropped.
 */
enum netbag_status netbag_trainer_step(struct netbag_trainer *trainer,
                                       const struct netbag_data *batch,
                                       const struct netbag_loss *loss,
                                       double *value,
                                       struct netbag_error **error);

/**
 * As netbag_trainer_step, but the gradient waits. The next update is as for one batch of all the rows.
 */
enum netbag_status netbag_trainer_accumulate(struct netbag_trainer *trainer,
                                             const struct netbag_data *batch,
                                             const struct netbag_loss *loss,
                                             double *value,
                                             struct netbag_error **error);

/**
 * Updates the weights with the waiting gradient.
 */
enum netbag_status netbag_trainer_apply(struct netbag_trainer *trainer, struct netbag_error **error);

/**
 * The mean loss of a batch, without dropout or gradients.
 */
enum netbag_status netbag_trainer_evaluate(struct netbag_trainer *trainer,
                                           const struct netbag_data *batch,
                                           const struct netbag_loss *loss,
                                           double *value,
                                           struct netbag_error **error);

/**
 * Writes `predictions` numbers (see netbag_trainer_state) for each row, row by row.
 */
enum netbag_status netbag_trainer_predict(struct netbag_trainer *trainer,
                                          const struct netbag_data *rows,
                                          double *output,
                                          size_t length,
                                          struct netbag_error **error);

/**
 * Steps on each batch until they end. However the call ends, the steps already taken are kept.
 */
enum netbag_status netbag_trainer_train(struct netbag_trainer *trainer,
                                        const struct netbag_batches *batches,
                                        const struct netbag_loss *loss,
                                        struct netbag_error **error);

/**
 * A JSON array with each parameter's `name` and `shape`. A weight's shape is (outputs, inputs).
 */
enum netbag_status netbag_trainer_parameters(struct netbag_trainer *trainer,
                                             char **json,
                                             struct netbag_error **error);

/**
 * Copies a parameter out, row by row.
 */
enum netbag_status netbag_trainer_get_parameter(struct netbag_trainer *trainer,
                                                const char *name,
                                                float *output,
                                                size_t length,
                                                struct netbag_error **error);

/**
 * Copies a parameter in, row by row. `length` must be its exact size.
 */
enum netbag_status netbag_trainer_set_parameter(struct netbag_trainer *trainer,
                                                const char *name,
                                                const float *values,
                                                size_t length,
                                                struct netbag_error **error);

enum netbag_status netbag_trainer_snapshot(struct netbag_trainer *trainer,
                                           struct netbag_snapshot **snapshot,
                                           struct netbag_error **error);

/**
 * Goes back to a snapshot of any trainer with the same network and optimiser. The learning rate and the
 * statistics of the loss stay as they are.
 */
enum netbag_status netbag_trainer_restore(struct netbag_trainer *trainer,
                                          const struct netbag_snapshot *snapshot,
                                          struct netbag_error **error);

void netbag_snapshot_free(struct netbag_snapshot *snapshot);

/**
 * Copies `count` texts. Empty ones are kept, so that results line up with them.
 */
enum netbag_status netbag_source_from_texts(const char *const *texts,
                                            size_t count,
                                            struct netbag_source **source,
                                            struct netbag_error **error);

/**
 * Copies `count` examples. `vector_width` is the numbers in a vector, or 0 for sources of ids. Examples with a
 * source or a target longer than `max_length` (0 for the default, 10000) are left out, and the summary counts them.
 */
enum netbag_status netbag_source_from_pairs(const struct netbag_example *examples,
                                            size_t count,
                                            size_t vector_width,
                                            size_t max_length,
                                            struct netbag_source **source,
                                            struct netbag_error **error);

/**
 * Reads JSON Lines, CSV, TSV or plain text into a cache on disk, or finds the cache from before.
 * `options` must have a `path`, as in {"path": "reviews.jsonl.gz", "field": "text"}.
 */
enum netbag_status netbag_source_open_texts(const char *options,
                                            const struct netbag_monitor *monitor,
                                            struct netbag_source **source,
                                            struct netbag_error **error);

/**
 * The same for pairs in JSON Lines.
 */
enum netbag_status netbag_source_open_pairs(const char *options,
                                            const struct netbag_monitor *monitor,
                                            struct netbag_source **source,
                                            struct netbag_error **error);

/**
 * The number of texts or examples.
 */
enum netbag_status netbag_source_count(const struct netbag_source *source,
                                       size_t *count,
                                       struct netbag_error **error);

/**
 * A JSON object with the `count`, the ranges of ids, and what was left out as `too_long` or `skipped`.
 */
enum netbag_status netbag_source_summary(const struct netbag_source *source,
                                         char **json,
                                         struct netbag_error **error);

void netbag_source_free(struct netbag_source *source);

/**
 * The target decoded for the example at `index`, from 0, without the token that ended it.
 */
enum netbag_status netbag_generated_tokens(const struct netbag_generated *generated,
                                           size_t index,
                                           const uint32_t **tokens,
                                           size_t *length,
                                           struct netbag_error **error);

/**
 * What follows the prompt at `index`, from 0. It is UTF-8, and is not yours to free.
 */
enum netbag_status netbag_generated_text(const struct netbag_generated *generated,
                                         size_t index,
                                         const char **text,
                                         struct netbag_error **error);

void netbag_generated_free(struct netbag_generated *generated);

/**
 * Fits the `network` in the options: by default a Transformer for pairs, and an mLSTM for texts. Without a
 * `seed`, the seed is 0. NETBAG_FINISH keeps the best weights so far.
 */
enum netbag_status netbag_sequence_model_fit(const struct netbag_source *source,
                                             const char *options,
                                             const struct netbag_monitor *monitor,
                                             struct netbag_sequence_model **model,
                                             struct netbag_error **error);

/**
 * The micro-batches and bytes that the same fit would use, as a JSON object. Its rows are positions in a sequence.
 */
enum netbag_status netbag_sequence_model_plan(const struct netbag_source *source,
                                              const char *options,
                                              const struct netbag_monitor *monitor,
                                              char **json,
                                              struct netbag_error **error);

/**
 * Makes a new model with `times` more members. `source` must be that of the fit.
 */
enum netbag_status netbag_sequence_model_grow(const struct netbag_sequence_model *model,
                                              const struct netbag_source *source,
                                              size_t times,
                                              const char *control,
                                              const struct netbag_monitor *monitor,
                                              struct netbag_sequence_model **grown,
                                              struct netbag_error **error);

/**
 * Joins `count` fits of the same source and options. They must differ in `seed` or `first_member`. The result has
 * no `test` evaluation, since that needs the source.
 */
enum netbag_status netbag_sequence_model_merge(const struct netbag_sequence_model *const *parts,
                                               size_t count,
                                               struct netbag_sequence_model **merged,
                                               struct netbag_error **error);

/**
 * Reads each sequence from its start, without dropout.
 */
enum netbag_status netbag_sequence_model_evaluate(const struct netbag_sequence_model *model,
                                                  const struct netbag_source *source,
                                                  const char *control,
                                                  const struct netbag_monitor *monitor,
                                                  struct netbag_evaluation *evaluation,
                                                  struct netbag_error **error);

/**
 * Decodes the source of each pair, or continues each text. `decoding` is NULL for the likeliest tokens, or a JSON
 * object with any of `max_length`, `temperature`, `top_k` and `seed`.
 */
enum netbag_status netbag_sequence_model_generate(const struct netbag_sequence_model *model,
                                                  const struct netbag_source *source,
                                                  const char *decoding,
                                                  const char *control,
                                                  const struct netbag_monitor *monitor,
                                                  struct netbag_generated **generated,
                                                  struct netbag_error **error);

/**
 * Writes `embedding_width` numbers (see netbag_sequence_sizes) for each text, row by row.
 */
enum netbag_status netbag_sequence_model_embed(const struct netbag_sequence_model *model,
                                               const struct netbag_source *source,
                                               const char *control,
                                               const struct netbag_monitor *monitor,
                                               double *output,
                                               size_t length,
                                               struct netbag_error **error);

enum netbag_status netbag_sequence_model_sizes(const struct netbag_sequence_model *model,
                                               struct netbag_sequence_sizes *sizes,
                                               struct netbag_error **error);

/**
 * Writes a row of NETBAG_HISTORY_COLUMNS numbers for each step, or each few. Between validations, their loss is NaN.
 */
enum netbag_status netbag_sequence_model_history(const struct netbag_sequence_model *model,
                                                 double *output,
                                                 size_t length,
                                                 struct netbag_error **error);

/**
 * A JSON object with the settings, layers, members and `split`, the `valid_loss`, and the `test` part's evaluation.
 */
enum netbag_status netbag_sequence_model_summary(const struct netbag_sequence_model *model,
                                                 char **json,
                                                 struct netbag_error **error);

/**
 * Writes a model file, which R reads too. A failure leaves any old file whole.
 */
enum netbag_status netbag_sequence_model_save(const struct netbag_sequence_model *model,
                                              const char *path,
                                              struct netbag_error **error);

enum netbag_status netbag_sequence_model_load(const char *path,
                                              struct netbag_sequence_model **model,
                                              struct netbag_error **error);

void netbag_sequence_model_free(struct netbag_sequence_model *model);

/**
 * As netbag_trainer_step, with all of a source as the batch, for a trainer whose `network` is a Transformer or an
 * mLSTM. The loss is the mean over tokens.
 */
enum netbag_status netbag_trainer_step_source(struct netbag_trainer *trainer,
                                              const struct netbag_source *batch,
                                              double *value,
                                              struct netbag_error **error);

/**
 * As netbag_trainer_accumulate, for a source.
 */
enum netbag_status netbag_trainer_accumulate_source(struct netbag_trainer *trainer,
                                                    const struct netbag_source *batch,
                                                    double *value,
                                                    struct netbag_error **error);

/**
 * As netbag_trainer_evaluate, for a source.
 */
enum netbag_status netbag_trainer_evaluate_source(struct netbag_trainer *trainer,
                                                  const struct netbag_source *batch,
                                                  double *value,
                                                  struct netbag_error **error);

/**
 * As netbag_sequence_model_generate, with the trainer's present weights.
 */
enum netbag_status netbag_trainer_generate(struct netbag_trainer *trainer,
                                           const struct netbag_source *source,
                                           const char *decoding,
                                           struct netbag_generated **generated,
                                           struct netbag_error **error);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* NETBAG_H */
