/* Ordinary input that could silently give wrong numbers. */

#include "../check.h"

#define PREDICT(ensemble, rows, query, output) \
    netbag_ensemble_predict(ensemble, rows, query, NULL, output, COUNT(output), NULL, &error)

static double metric(const netbag_ensemble *ensemble, const char *key) {
    char *summary = summary_of(ensemble);
    const char *found = strstr(summary, key);
    CHECK(found != NULL);
    double value = atof(found + strlen(key));
    netbag_text_free(summary);
    return value;
}

TEST(copied_rows_stay_on_one_side_of_a_bag) {
    double x[2 * ROWS][COLUMNS], y[2 * ROWS], out_of_bag[2 * ROWS];
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t at = 0; at < COLUMNS; at++) x[row][at] = x[ROWS + row][at] = uniform();
        y[row] = y[ROWS + row] = uniform();
    }
    netbag_data data = {.x = netbag_matrix_f64(*x, 2 * ROWS, COLUMNS), .y = netbag_matrix_f64(y, 2 * ROWS, 1)};
    netbag_ensemble *ensemble = fit(&data, QUICK("times": 5));
    OK(netbag_ensemble_predict_out_of_bag(ensemble, NULL, out_of_bag, 2 * ROWS, &error));
    CHECK(memcmp(out_of_bag, out_of_bag + ROWS, ROWS * sizeof(double)) == 0);
    CHECK(metric(ensemble, JSON("copies":)) == ROWS);
    netbag_ensemble_free(ensemble);
}

TEST(frequency_weights_count_individuals) {
    double x[] = {0, 0, 1, 1}, y[] = {0, 1, 0, 1}, counts[] = {90, 10, 20, 80}, got[4];
    netbag_data data = {
        .x = netbag_matrix_f64(x, 4, 1), .y = netbag_matrix_f64(y, 4, 1), .weights = netbag_matrix_f64(counts, 4, 1)};
    netbag_ensemble *ensemble = fit(&data, JSON({"times": 5, "epochs": 60, "hidden_units": [16], "family": "binomial"}));
    predict(ensemble, &data, got);
    CHECK(fabs(got[0] - 0.1) < 0.07 && fabs(got[3] - 0.8) < 0.07);
    CHECK(fabs(metric(ensemble, JSON("r_squared":)) - 0.49) < 0.05);
    netbag_ensemble_free(ensemble);
}

TEST(the_names_of_partly_named_columns_are_honoured) {
    sample s;
    make_sample(&s);
    s.data.x.names = (const char *[]){"a", "b", "c"};
    netbag_ensemble *ensemble = fit(&s.data, QUICK("times": 1));
    double expected[ROWS], got[1], swapped[] = {s.x[0][1], s.x[0][0], s.x[0][2]};
    predict(ensemble, &s.data, expected);
    netbag_data rows = {.x = netbag_matrix_f64(swapped, 1, 3)};
    rows.x.names = (const char *[]){"b", "a", ""};
    OK(PREDICT(ensemble, &rows, NULL, got));
    CHECK(got[0] == expected[0]);
    rows.x.names = (const char *[]){"b", "", ""};
    FAILS(PREDICT(ensemble, &rows, NULL, got), DATA, "name every column");
    netbag_ensemble_free(ensemble);
}

TEST(a_model_without_hidden_layers_is_linear) {
    double x[100], far = 1000, got[1];
    for (size_t row = 0; row < COUNT(x); row++) x[row] = row + 1.0;
    netbag_data data = {.x = netbag_matrix_f64(x, 100, 1), .y = netbag_matrix_f64(x, 100, 1)};
    netbag_ensemble *ensemble = fit(&data, JSON({"times": 2, "hidden_units": []}));
    OK(PREDICT(ensemble, &(netbag_data){.x = netbag_matrix_f64(&far, 1, 1)}, JSON({"type": "response"}), got));
    CHECK(fabs(got[0] - 1000) < 10);
    netbag_ensemble_free(ensemble);
}

TEST(outliers_do_not_move_huber) {
    sample s;
    make_sample(&s);
    for (size_t row = 0; row < 4; row++) s.y[row] = 1e6;
    double got[ROWS];
    fit_and_predict(&s.data, JSON({"times": 3, "hidden_units": [4], "family": "huber"}), got);
    size_t near = 0;
    for (size_t row = 0; row < ROWS; row++) near += fabs(got[row] - s.y[row]) < 0.5;
    CHECK(near > ROWS / 2);
}

TEST(codes_without_levels_need_the_callers_word_and_numbers_match_in_any_notation) {
    double codes[ROWS][2], y[ROWS], expected[ROWS], got[ROWS];
    for (size_t row = 0; row < ROWS; row++) y[row] = (codes[row][0] = row % 2) + (codes[row][1] = row / 24) + uniform();
    netbag_data data = {.x = netbag_matrix_f64(*codes, ROWS, 2), .y = netbag_matrix_f64(y, ROWS, 1)};
    netbag_levels plain = {(const char *[]){"7", "400000"}, 2}, scientific = {(const char *[]){"7", "4e+05"}, 2};
    data.x.levels = (netbag_levels[]){plain, plain};
    netbag_ensemble *ensemble = fit(&data, QUICK("times": 1));
    predict(ensemble, &data, expected);

    data.x.levels = NULL;
    FAILS(PREDICT(ensemble, &data, NULL, got), DATA, "set `prepared`");
    OK(PREDICT(ensemble, &data, JSON({"prepared": true}), got));
    CHECK(SAME(got, expected));
    data.x.levels = (netbag_levels[]){scientific, plain};
    predict(ensemble, &data, got);
    CHECK(SAME(got, expected));

    netbag_levels unseen = {(const char *[]){"07", "new"}, 2};
    data.x.levels = (netbag_levels[]){unseen, unseen};
    char *warnings;
    OK(netbag_ensemble_predict(ensemble, &data, NULL, NULL, got, ROWS, &warnings, &error));
    SAYS(warnings, "new\\\"; column `x2`");
    netbag_ensemble_free(ensemble);
}

TEST(fits_held_to_other_variances_are_not_merged_and_growth_has_a_limit) {
    sample s;
    make_sample(&s);
#define DENSITY(...) "{" JSON("times": 1, "epochs": 1, "network": {"type": "density", "shared": [2], "head": [2]}, __VA_ARGS__) "}"
    netbag_ensemble *one = fit(&s.data, DENSITY("pilot_variance": 1)), *none;
    netbag_ensemble *other = fit(&s.data, DENSITY("pilot_variance": 9, "seed": 1));
    FAILS(netbag_ensemble_merge((const netbag_ensemble *[]){one, other}, 2, &none, &error), ARGUMENT, "`pilot_variance`");
    FAILS(netbag_ensemble_grow(one, &s.data, NULL, 100000, NULL, NULL, &none, &error), OPTION, "the limit is 100000");
    netbag_ensemble_free(one);
    netbag_ensemble_free(other);
}

TEST(another_librarys_name_for_an_option_gets_ours) {
    sample s;
    make_sample(&s);
    netbag_ensemble *none;
    FAILS(netbag_ensemble_fit(&s.data, NULL, JSON({"lr": 0.1}), NULL, &none, &error), OPTION, "use `learn_rate`");
    FAILS(netbag_ensemble_fit(&s.data, NULL, JSON({"patience": 5}), NULL, &none, &error), OPTION, "use `stop_iter`");
}
