// netbag for C++17: the C API with owners that free themselves, and exceptions in place of statuses.
// netbag.h documents each call. An exception from a callback stops the call, and is thrown again from it.

#ifndef NETBAG_HPP
#define NETBAG_HPP

#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "netbag.h"

namespace netbag {

class error : public std::runtime_error {
public:
    error(netbag_status status, const char *message) : std::runtime_error(message), status_(status) {}
    netbag_status status() const noexcept { return status_; }

private:
    netbag_status status_;
};

// Returns NETBAG_CONTINUE, NETBAG_FINISH or NETBAG_CANCEL.
using on_progress = std::function<int(const netbag_progress &)>;
using on_step = std::function<int(double loss, const netbag_trainer_state &)>;
// Returns the batch's mean loss, and writes that mean's gradient.
using loss = std::function<double(const double *outputs, size_t rows, size_t columns, double *gradient)>;
// Fills in the next batch, or returns false at the end.
using next_batch = std::function<bool(netbag_data &)>;

namespace detail {

template <auto Free> struct deleter {
    template <class T> void operator()(T *object) const noexcept { Free(object); }
};
template <class T, auto Free> using owner = std::unique_ptr<T, deleter<Free>>;

// One call of the C API, with the callbacks that it may run.
class call {
public:
    call() = default;
    call(const call &) = delete;
    call &operator=(const call &) = delete;

    template <class Function, class... Arguments> void run(Function function, Arguments... arguments) {
        netbag_error *failure = nullptr;
        netbag_status status = function(arguments..., &failure);
        owner<netbag_error, netbag_error_free> owned(failure);
        if (thrown_) std::rethrow_exception(thrown_);
        if (status != NETBAG_OK) throw error(status, netbag_error_message(failure));
    }

    // Runs a function whose last output is a plain value.
    template <class T, class... Arguments> T value(Arguments... arguments) {
        T result{};
        run(arguments..., &result);
        return result;
    }

    // Runs a function whose last output is an object. It is freed even if a callback threw after it was made.
    template <class T, auto Free, class... Arguments> owner<T, Free> object(Arguments... arguments) {
        T *made = nullptr;
        try {
            run(arguments..., &made);
        } catch (...) {
            Free(made);
            throw;
        }
        return owner<T, Free>(made);
    }

    template <class... Arguments> std::string json(Arguments... arguments) {
        return object<char, netbag_text_free>(arguments...).get();
    }

    const netbag_monitor *monitor(const on_progress &callback) {
        on_progress_ = &callback;
        monitor_.user = this;
        monitor_.on_progress = [](void *user, const netbag_progress *progress) {
            return shield(user, [&](call &self) { return (*self.on_progress_)(*progress); });
        };
        return callback ? &monitor_ : nullptr;
    }

    const netbag_loss *host_loss(const loss &callback) {
        compute_ = &callback;
        loss_.user = this;
        loss_.compute = [](void *user, const double *outputs, size_t rows, size_t columns, double *value,
                           double *gradient) {
            return shield(user, [&](call &self) {
                *value = (*self.compute_)(outputs, rows, columns, gradient);
                return 0;
            });
        };
        return callback ? &loss_ : nullptr;
    }

    const netbag_batches *batches(const next_batch &next, const on_step &after) {
        next_ = &next;
        on_step_ = &after;
        batches_.user = this;
        batches_.next = [](void *user, netbag_data *batch) {
            return shield(user,
                          [&](call &self) { return (*self.next_)(*batch) ? NETBAG_BATCH_READY : NETBAG_BATCH_END; });
        };
        if (after) {
            batches_.on_step = [](void *user, double value, const netbag_trainer_state *state) {
                return shield(user, [&](call &self) { return (*self.on_step_)(value, *state); });
            };
        }
        return &batches_;
    }

private:
    // No exception may cross the library, so it waits here. Every callback reads -1 as a failure.
    template <class Work> static int shield(void *user, Work work) noexcept {
        call &self = *static_cast<call *>(user);
        try {
            return self.thrown_ ? -1 : work(self);
        } catch (...) {
            self.thrown_ = std::current_exception();
            return -1;
        }
    }

    std::exception_ptr thrown_;
    const on_progress *on_progress_ = nullptr;
    const loss *compute_ = nullptr;
    const next_batch *next_ = nullptr;
    const on_step *on_step_ = nullptr;
    netbag_monitor monitor_{};
    netbag_loss loss_{};
    netbag_batches batches_{};
};

// Room for an answer. An empty one still has an address, so that the library names the true cause.
inline std::vector<double> room(size_t count) { return std::vector<double>(count ? count : 1); }

}  // namespace detail

// Views of numbers that are stored row by row.
inline netbag_matrix matrix(const double *values, size_t rows, size_t columns = 1) {
    return netbag_matrix_f64(values, rows, columns);
}
inline netbag_matrix matrix(const float *values, size_t rows, size_t columns = 1) {
    return netbag_matrix_f32(values, rows, columns);
}
inline netbag_data data(netbag_matrix x, netbag_matrix y = {}, netbag_matrix weights = {},
                        netbag_matrix offset = {}) {
    return {x, y, weights, offset};
}

inline std::string info() { return detail::call().json(netbag_info); }
inline netbag_memory memory_usage() { return detail::call().value<netbag_memory>(netbag_memory_usage); }

// Numbers stored row by row.
struct table {
    size_t rows;
    size_t columns;
    std::vector<double> values;
    // Empty, or a JSON array of sentences.
    std::string warnings;

    table(size_t row_count, size_t column_count)
        : rows(row_count), columns(column_count), values(detail::room(row_count * column_count)) {}
    double operator()(size_t row, size_t column = 0) const { return values[row * columns + column]; }
};

// Move-only. It never changes, so threads may share it. Strings in and out are JSON, but for paths.
class ensemble {
public:
    static ensemble fit(const netbag_data &data, const std::string &options = "{}",
                        const on_progress &progress = {}, const netbag_data *ahead = nullptr) {
        detail::call call;
        return make(call, netbag_ensemble_fit, &data, ahead, options.c_str(), call.monitor(progress));
    }
    static std::string plan(const netbag_data &data, const std::string &options = "{}",
                            const netbag_data *ahead = nullptr) {
        return detail::call().json(netbag_ensemble_plan, &data, ahead, options.c_str(), nullptr);
    }
    static ensemble load(const std::string &path) {
        detail::call call;
        return make(call, netbag_ensemble_load, path.c_str());
    }
    static ensemble merge(const std::vector<std::reference_wrapper<const ensemble>> &parts) {
        std::vector<const netbag_ensemble *> handles;
        for (const ensemble &part : parts) handles.push_back(part.get());
        detail::call call;
        return make(call, netbag_ensemble_merge, handles.data(), handles.size());
    }
    ensemble grow(const netbag_data &data, size_t times, const std::string &control = "{}",
                  const on_progress &progress = {}, const netbag_data *ahead = nullptr) const {
        detail::call call;
        return make(call, netbag_ensemble_grow, get(), &data, ahead, times, control.c_str(), call.monitor(progress));
    }
    void save(const std::string &path) const { detail::call().run(netbag_ensemble_save, get(), path.c_str()); }

    table predict(const netbag_data &rows, const std::string &query = "{}", const on_progress &progress = {}) const {
        table answer(rows.x.rows, width(query));
        detail::call call;
        auto warnings = call.object<char, netbag_text_free>(netbag_ensemble_predict, get(), &rows, query.c_str(),
                                                            call.monitor(progress), answer.values.data(),
                                                            answer.values.size());
        if (warnings) answer.warnings = warnings.get();
        return answer;
    }
    table predict_out_of_bag(const std::string &query = "{}") const {
        return fill({sizes().rows, width(query)}, netbag_ensemble_predict_out_of_bag, query.c_str());
    }
    table predict_kept(const std::string &query = "{}") const {
        return fill({sizes().kept_rows, width(query)}, netbag_ensemble_predict_kept, query.c_str());
    }
    size_t width(const std::string &query = "{}") const {
        return detail::call().value<size_t>(netbag_ensemble_width, get(), query.c_str());
    }
    std::string column_names(const std::string &query = "{}") const {
        return detail::call().json(netbag_ensemble_column_names, get(), query.c_str());
    }

    netbag_sizes sizes() const { return detail::call().value<netbag_sizes>(netbag_ensemble_sizes, get()); }
    table history() const { return fill({sizes().history_rows, NETBAG_HISTORY_COLUMNS}, netbag_ensemble_history); }
    std::string summary() const { return detail::call().json(netbag_ensemble_summary, get()); }
    std::string error_curve() const { return detail::call().json(netbag_ensemble_error_curve, get()); }
    std::string importance(const netbag_data &data, const std::string &query = "{}",
                           const on_progress &progress = {}) const {
        detail::call call;
        return call.json(netbag_ensemble_importance, get(), &data, query.c_str(), call.monitor(progress));
    }
    std::string effects(const netbag_data &rows, const std::string &query = "{}",
                        const on_progress &progress = {}) const {
        detail::call call;
        return call.json(netbag_ensemble_effects, get(), &rows, query.c_str(), call.monitor(progress));
    }

    const netbag_ensemble *get() const noexcept { return handle_.get(); }

private:
    using handle = detail::owner<netbag_ensemble, netbag_ensemble_free>;
    explicit ensemble(handle owned) : handle_(std::move(owned)) {}

    template <class... Arguments> static ensemble make(detail::call &call, Arguments... arguments) {
        return ensemble(call.object<netbag_ensemble, netbag_ensemble_free>(arguments...));
    }
    template <class Function, class... Arguments>
    table fill(table answer, Function function, Arguments... arguments) const {
        detail::call().run(function, get(), arguments..., answer.values.data(), answer.values.size());
        return answer;
    }

    handle handle_;
};

// Move-only. Texts, or pairs of sequences. It never changes, so threads may share it.
class source {
public:
    static source from_texts(const std::vector<std::string> &texts) {
        std::vector<const char *> pointers;
        for (const std::string &text : texts) {
            if (text.find('\0') != std::string::npos) throw error(NETBAG_ERROR_ARGUMENT, "a text has a zero byte");
            pointers.push_back(text.c_str());
        }
        return make(detail::call(), netbag_source_from_texts, pointers.data(), pointers.size());
    }
    static source from_pairs(const std::vector<netbag_example> &examples, size_t vector_width = 0,
                             size_t max_length = 0) {
        return make(detail::call(), netbag_source_from_pairs, examples.data(), examples.size(), vector_width,
                    max_length);
    }
    static source open_texts(const std::string &options, const on_progress &progress = {}) {
        detail::call call;
        return make(call, netbag_source_open_texts, options.c_str(), call.monitor(progress));
    }
    static source open_pairs(const std::string &options, const on_progress &progress = {}) {
        detail::call call;
        return make(call, netbag_source_open_pairs, options.c_str(), call.monitor(progress));
    }

    size_t count() const { return detail::call().value<size_t>(netbag_source_count, get()); }
    std::string summary() const { return detail::call().json(netbag_source_summary, get()); }

    const netbag_source *get() const noexcept { return handle_.get(); }

private:
    using handle = detail::owner<netbag_source, netbag_source_free>;
    explicit source(handle owned) : handle_(std::move(owned)) {}

    template <class Call, class... Arguments> static source make(Call &&call, Arguments... arguments) {
        return source(call.template object<netbag_source, netbag_source_free>(arguments...));
    }

    handle handle_;
};

// Move-only. What follows each item of a source, by the item's index.
class generated {
public:
    std::string text(size_t index) const {
        return detail::call().value<const char *>(netbag_generated_text, handle_.get(), index);
    }
    std::vector<uint32_t> tokens(size_t index) const {
        const uint32_t *first = nullptr;
        size_t length = detail::call().value<size_t>(netbag_generated_tokens, handle_.get(), index, &first);
        return {first, first + length};
    }

private:
    friend class sequence_model;
    friend class trainer;
    template <class... Arguments>
    explicit generated(detail::call &call, Arguments... arguments)
        : handle_(call.object<netbag_generated, netbag_generated_free>(arguments...)) {}

    detail::owner<netbag_generated, netbag_generated_free> handle_;
};

// Move-only. A fitted Transformer or mLSTM. It never changes, so threads may share it.
class sequence_model {
public:
    static sequence_model fit(const source &data, const std::string &options = "{}",
                              const on_progress &progress = {}) {
        detail::call call;
        return sequence_model(call, netbag_sequence_model_fit, data.get(), options.c_str(), call.monitor(progress));
    }
    static std::string plan(const source &data, const std::string &options = "{}") {
        return detail::call().json(netbag_sequence_model_plan, data.get(), options.c_str(), nullptr);
    }
    static sequence_model load(const std::string &path) {
        detail::call call;
        return sequence_model(call, netbag_sequence_model_load, path.c_str());
    }
    static sequence_model merge(const std::vector<std::reference_wrapper<const sequence_model>> &parts) {
        std::vector<const netbag_sequence_model *> handles;
        for (const sequence_model &part : parts) handles.push_back(part.get());
        detail::call call;
        return sequence_model(call, netbag_sequence_model_merge, handles.data(), handles.size());
    }
    sequence_model grow(const source &data, size_t times, const std::string &control = "{}",
                        const on_progress &progress = {}) const {
        detail::call call;
        return sequence_model(call, netbag_sequence_model_grow, get(), data.get(), times, control.c_str(),
                              call.monitor(progress));
    }
    void save(const std::string &path) const { detail::call().run(netbag_sequence_model_save, get(), path.c_str()); }

    netbag_evaluation evaluate(const source &data, const std::string &control = "{}",
                               const on_progress &progress = {}) const {
        detail::call call;
        return call.value<netbag_evaluation>(netbag_sequence_model_evaluate, get(), data.get(), control.c_str(),
                                             call.monitor(progress));
    }
    generated generate(const source &data, const std::string &decoding = "{}", const std::string &control = "{}",
                       const on_progress &progress = {}) const {
        detail::call call;
        return generated(call, netbag_sequence_model_generate, get(), data.get(), decoding.c_str(), control.c_str(),
                         call.monitor(progress));
    }
    table embed(const source &texts, const std::string &control = "{}", const on_progress &progress = {}) const {
        table answer(texts.count(), sizes().embedding_width);
        detail::call call;
        call.run(netbag_sequence_model_embed, get(), texts.get(), control.c_str(), call.monitor(progress),
                 answer.values.data(), answer.values.size());
        return answer;
    }

    netbag_sequence_sizes sizes() const {
        return detail::call().value<netbag_sequence_sizes>(netbag_sequence_model_sizes, get());
    }
    table history() const {
        table answer(sizes().history_rows, NETBAG_HISTORY_COLUMNS);
        detail::call().run(netbag_sequence_model_history, get(), answer.values.data(), answer.values.size());
        return answer;
    }
    std::string summary() const { return detail::call().json(netbag_sequence_model_summary, get()); }

    const netbag_sequence_model *get() const noexcept { return handle_.get(); }

private:
    template <class... Arguments>
    explicit sequence_model(detail::call &call, Arguments... arguments)
        : handle_(call.object<netbag_sequence_model, netbag_sequence_model_free>(arguments...)) {}

    detail::owner<netbag_sequence_model, netbag_sequence_model_free> handle_;
};

// Move-only. Later steps of its trainer do not change it.
using snapshot = detail::owner<netbag_snapshot, netbag_snapshot_free>;

// Move-only. Its steps change it in place, one call at a time.
class trainer {
public:
    trainer(size_t features, size_t outputs, const std::string &options = "{}")
        : handle_(make(netbag_trainer_new, features, outputs, options.c_str())) {}
    // With an empty `control`, it runs as it was saved.
    static trainer load(const std::string &path, const std::string &control = "") {
        return trainer(make(netbag_trainer_load, path.c_str(), control.empty() ? nullptr : control.c_str()));
    }
    void save(const std::string &path) { detail::call().run(netbag_trainer_save, get(), path.c_str()); }

    double step(const netbag_data &batch, const loss &own = {}) { return act(netbag_trainer_step, batch, own); }
    double accumulate(const netbag_data &batch, const loss &own = {}) {
        return act(netbag_trainer_accumulate, batch, own);
    }
    double evaluate(const netbag_data &batch, const loss &own = {}) {
        return act(netbag_trainer_evaluate, batch, own);
    }
    double step(const source &batch) { return act(netbag_trainer_step_source, batch); }
    double accumulate(const source &batch) { return act(netbag_trainer_accumulate_source, batch); }
    double evaluate(const source &batch) { return act(netbag_trainer_evaluate_source, batch); }
    generated generate(const source &data, const std::string &decoding = "{}") {
        detail::call call;
        return generated(call, netbag_trainer_generate, get(), data.get(), decoding.c_str());
    }
    void apply() { detail::call().run(netbag_trainer_apply, get()); }
    void train(const next_batch &next, const on_step &after = {}, const loss &own = {}) {
        detail::call call;
        call.run(netbag_trainer_train, get(), call.batches(next, after), call.host_loss(own));
    }
    table predict(const netbag_data &rows) {
        table answer(rows.x.rows, state().predictions);
        detail::call().run(netbag_trainer_predict, get(), &rows, answer.values.data(), answer.values.size());
        return answer;
    }

    netbag_trainer_state state() { return detail::call().value<netbag_trainer_state>(netbag_trainer_get_state, get()); }
    void set_learn_rate(double rate) { detail::call().run(netbag_trainer_set_learn_rate, get(), rate); }
    void reset_loss() { detail::call().run(netbag_trainer_reset_loss, get()); }

    std::string parameters() { return detail::call().json(netbag_trainer_parameters, get()); }
    void get_parameter(const std::string &name, float *output, size_t length) {
        detail::call().run(netbag_trainer_get_parameter, get(), name.c_str(), output, length);
    }
    void set_parameter(const std::string &name, const float *values, size_t length) {
        detail::call().run(netbag_trainer_set_parameter, get(), name.c_str(), values, length);
    }
    netbag::snapshot snapshot() {
        return detail::call().object<netbag_snapshot, netbag_snapshot_free>(netbag_trainer_snapshot, get());
    }
    void restore(const netbag::snapshot &earlier) { detail::call().run(netbag_trainer_restore, get(), earlier.get()); }

    netbag_trainer *get() noexcept { return handle_.get(); }

private:
    using handle = detail::owner<netbag_trainer, netbag_trainer_free>;
    explicit trainer(handle owned) : handle_(std::move(owned)) {}

    template <class... Arguments> static handle make(Arguments... arguments) {
        return detail::call().object<netbag_trainer, netbag_trainer_free>(arguments...);
    }
    template <class Function> double act(Function function, const netbag_data &batch, const loss &own) {
        detail::call call;
        return call.value<double>(function, get(), &batch, call.host_loss(own));
    }
    template <class Function> double act(Function function, const source &batch) {
        return detail::call().value<double>(function, get(), batch.get());
    }

    handle handle_;
};

}  // namespace netbag

#endif
