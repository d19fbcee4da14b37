/* Data that has broken similar libraries. */

#include "../check.h"

static const char *const NAMES[] = {"a", "b", "town"};
static const netbag_levels TOWNS[] = {{NULL, 0}, {NULL, 0}, {(const char *const[]){"x", "y", "z"}, 3}};

static void make_sample_with_factor(sample *s) {
    make_sample(s);
    for (size_t row = 0; row < ROWS; row++) s->y[row] += s->x[row][2] = row % 3;
    s->data.x.names = NAMES;
    s->data.x.levels = TOWNS;
}

TEST(a_loaded_model_matches_columns_and_levels_by_name) {
    sample s;
    make_sample_with_factor(&s);
    netbag_ensemble *ensemble = fit(&s.data, QUICK("times": 2));
    double expected[ROWS], got[ROWS], shuffled[ROWS][4];
    predict(ensemble, &s.data, expected);
    OK(netbag_ensemble_save(ensemble, "modèle.safetensors", &error));
    netbag_ensemble_free(ensemble);
    OK(netbag_ensemble_load("modèle.safetensors", &ensemble, &error));

    for (size_t row = 0; row < ROWS; row++) {
        memcpy(shuffled[row], (double[]){2 - s.x[row][2], s.x[row][1], 99, s.x[row][0]}, sizeof *shuffled);
    }
    netbag_data rows = {.x = netbag_matrix_f64(*shuffled, ROWS, 4)};
    rows.x.names = (const char *[]){"town", "b", "extra", "a"};
    rows.x.levels = (netbag_levels[4]){{(const char *[]){"z", "y", "x"}, 3}};
    predict(ensemble, &rows, got);
    CHECK(SAME(got, expected));
    rows.x.columns = 3;
    FAILS(netbag_ensemble_predict(ensemble, &rows, NULL, NULL, got, ROWS, NULL, &error), DATA, "no column `a`");
    netbag_ensemble_free(ensemble);
}

TEST(an_unseen_level_warns_and_counts_as_missing) {
    sample s;
    make_sample_with_factor(&s);
    netbag_ensemble *ensemble = fit(&s.data, QUICK("times": 2));
    double x[2][3] = {{0.1, 0.2, NAN}, {0.1, 0.2, 0}}, got[2];
    netbag_data rows = {.x = netbag_matrix_f64(*x, 1, 3)};
    rows.x.levels = (netbag_levels[]){{NULL, 0}, {NULL, 0}, {(const char *[]){"new"}, 1}};
    char *warnings = "unset";
    OK(netbag_ensemble_predict(ensemble, &rows, NULL, NULL, got, 2, &warnings, &error));
    CHECK(warnings == NULL);
    rows.x.rows = 2;
    OK(netbag_ensemble_predict(ensemble, &rows, NULL, NULL, got, 2, &warnings, &error));
    SAYS(warnings, "not seen in training are treated as missing: column `town`");
    CHECK(got[0] == got[1]);
    netbag_ensemble_free(ensemble);
}

TEST(a_seed_gives_one_fit_on_any_threads) {
    sample s;
    make_sample(&s);
    double one[ROWS], three[ROWS];
    fit_and_predict(&s.data, QUICK("times": 4, "seed": 9, "control": {"threads": 1}), one);
    fit_and_predict(&s.data, QUICK("times": 4, "seed": 9, "control": {"threads": 3}), three);
    CHECK(SAME(one, three));
}

TEST(each_option_changes_the_fit_or_is_refused) {
    const char *changes[] = {
        JSON("seed": 3), JSON("first_member": 2), JSON("dropout": 0.37), JSON("learn_rate": 0.0123),
        JSON("penalty": 0.77), JSON("batch_size": 7), JSON("optimizer": "sgd"), JSON("momentum": 0.11),
        JSON("beta2": 0.55), JSON("gradient_clip": 1e-4), JSON("warmup": 77), JSON("activation": "sigmoid"),
        JSON("family": "laplace"), JSON("inputs": "standardize"), JSON("schedule": "cyclic"),
        JSON("resample": {"type": "subsample"})};
    sample s;
    make_sample(&s);
    double usual[ROWS], changed[ROWS];
    const char *format = JSON({"times": 2, "epochs": 4, "hidden_units": [4], %s});
    char options[128];
    snprintf(options, sizeof options, format, JSON("seed": 0));
    fit_and_predict(&s.data, options, usual);
    for (size_t at = 0; at < COUNT(changes); at++) {
        snprintf(options, sizeof options, format, changes[at]);
        fit_and_predict(&s.data, options, changed);
        if (SAME(changed, usual)) fail(__FILE__, __LINE__, changes[at]);
    }
    netbag_ensemble *none;
    FAILS(netbag_ensemble_fit(&s.data, NULL, JSON({"huber_delta": 2}), NULL, &none, &error), OPTION, "`huber_delta`");
}

TEST(a_last_batch_of_one_row_and_a_batch_above_the_rows_are_ordinary) {
    sample s;
    make_sample(&s);
    double got[ROWS], all[ROWS];
    fit_and_predict(&s.data, QUICK("times": 1, "batch_size": 47, "resample": {"type": "none"}), got);
    fit_and_predict(&s.data, QUICK("times": 2, "batch_size": 5000), got);
    fit_and_predict(&s.data, QUICK("times": 2, "batch_size": "Inf"), all);
    CHECK(SAME(got, all));
}

TEST(a_constant_column_has_no_influence) {
    sample s;
    make_sample(&s);
    for (size_t row = 0; row < ROWS; row++) s.x[row][2] = 0.1;
    netbag_ensemble *ensemble = fit(&s.data, QUICK("times": 2));
    double before[ROWS], after[ROWS];
    predict(ensemble, &s.data, before);
    for (size_t row = 0; row < ROWS; row++) s.x[row][2] = 1e6 * uniform();
    predict(ensemble, &s.data, after);
    CHECK(SAME(before, after));
    netbag_ensemble_free(ensemble);
}

TEST(rows_of_zero_weight_have_no_influence) {
    sample s;
    make_sample(&s);
    double weights[ROWS], got[2][ROWS];
    for (size_t row = 0; row < ROWS; row++) weights[row] = row < 40;
    netbag_data rest = some_rows(&s, 0, 40);
    fit_and_predict(&rest, QUICK("times": 2), got[0]);
    s.x[44][0] = s.y[45] = 1e9;
    s.data.weights = netbag_matrix_f64(weights, ROWS, 1);
    fit_and_predict(&s.data, QUICK("times": 2), got[1]);
    CHECK(memcmp(got[0], got[1], 40 * sizeof(double)) == 0);
}

TEST(missing_predictors_are_imputed_and_missing_outcomes_dropped) {
    sample s;
    make_sample(&s);
    s.x[3][0] = s.y[7] = NAN;
    netbag_ensemble *ensemble = fit(&s.data, QUICK("times": 2, "resample": {"type": "subsample", "fraction": 0.1}));
    double got[ROWS];
    predict(ensemble, &s.data, got);
    OK(netbag_ensemble_predict_out_of_bag(ensemble, NULL, got, ROWS, &error));
    CHECK(isnan(got[7]) && isfinite(got[ROWS - 1]));
    SAYS(summary_of(ensemble), JSON("missing_outcomes":1));
    SAYS(summary_of(ensemble), JSON("marks_missing":true));
    netbag_ensemble_free(ensemble);
}

TEST(diverged_members_are_counted_and_none_left_is_an_error) {
    /* The step is stable on the first two rows, and overshoots more each time on the outlier alone. */
    double x[ROWS] = {1, -1, 100}, y[ROWS] = {1, -1, 1};
    netbag_data data = {.x = netbag_matrix_f64(x, ROWS, 1), .y = netbag_matrix_f64(y, ROWS, 1)};
    char options[800], rest[3 * ROWS] = "";
    for (size_t row = 3; row < ROWS; row++) strcat(rest, ",0");
    const char *format = JSON({"first_member": %d, "epochs": 100, "stop_iter": "Inf", "hidden_units": [],
                               "inputs": "standardize", "optimizer": "sgd", "learn_rate": 0.4, "schedule": "constant",
                               "resample": {"type": "inbag", "counts": [[1, 1, 0 %s], [0, 0, 1 %s]]}});
    snprintf(options, sizeof options, format, 1, rest, rest);
    netbag_ensemble *ensemble = fit(&data, options);
    CHECK(sizes_of(ensemble).members == 1);
    SAYS(summary_of(ensemble), JSON("diverged":1));
    netbag_ensemble_free(ensemble);
    snprintf(options, sizeof options, format, 2, rest, rest);
    FAILS(netbag_ensemble_fit(&data, NULL, options, NULL, &ensemble, &error), DIVERGED, "diverged");
}

#define REFUSED(data, words) FAILS(netbag_ensemble_fit(data, NULL, QUICK("times": 1), NULL, &none, &error), DATA, words)

TEST(unusable_data_is_refused_by_column_row_and_cause) {
    sample s;
    netbag_ensemble *none;
    make_sample_with_factor(&s);
    s.x[4][1] = INFINITY;
    REFUSED(&s.data, "column `b` is infinite in row 5");
    s.x[4][1] = 0;
    s.x[6][2] = 3;
    REFUSED(&s.data, "column `town` has 3 levels, coded from 0, but row 7 holds 3");
    s.x[6][2] = 0;
    s.y[1] = -INFINITY;
    REFUSED(&s.data, "infinite in row 2");
    memset(s.y, 0, sizeof s.y);
    s.data.y.levels = &TOWNS[2];
    REFUSED(&s.data, "only one class");
    s.data.y.levels = &(netbag_levels){(const char *[]){"twin", "other", "twin"}, 3};
    REFUSED(&s.data, "\"twin\" twice");

    make_sample(&s);
    s.data.x.names = (const char *[]){"a", "b", "a"};
    REFUSED(&s.data, "two columns are named `a`");
    s.data.x.names = NULL;
    s.data.weights = s.data.y;
    REFUSED(&s.data, "`weights` is negative in row");
    s.data.weights = s.data.x;
    REFUSED(&s.data, "`weights` must have one column");
    s.data = some_rows(&s, 0, ROWS);
    s.data.y.rows--;
    REFUSED(&s.data, "the outcome has 47 rows, but the predictors have 48");
}
