/* Hosts that have less to offer: a small stack, and a file system without locks. */

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../check.h"

static int lock_error;

int flock(int file, int operation) {
    if (lock_error == 0) return (int)syscall(SYS_flock, file, operation);
    errno = lock_error;
    return -1;
}

TEST(checkpoints_work_where_there_are_no_locks) {
    sample s;
    make_sample(&s);
    const char *options = QUICK("times": 2, "control": {"checkpoint": "run"});
    double expected[ROWS], got[ROWS];
    fit_and_predict(&s.data, QUICK("times": 2), expected);
    int causes[] = {ENOSYS, ENOLCK, EOPNOTSUPP};
    for (size_t at = 0; at < COUNT(causes); at++) {
        lock_error = causes[at];
        fit_and_predict(&s.data, options, got);
        CHECK(SAME(got, expected));
    }
    netbag_ensemble *none;
    lock_error = EIO;
    FAILS(netbag_ensemble_fit(&s.data, NULL, options, NULL, &none, &error), IO, "`run`");
    lock_error = 0;
}

static char *nested_options(int depth) {
    static char options[8000];
    strcpy(options, "{\"times\": 1, \"epochs\": 1, \"network\": ");
    for (int level = 0; level < depth; level++) strcat(options, "{\"type\": \"residual\", \"block\": ");
    strcat(options, JSON({"type": "activation", "activation": "tanh"}));
    for (int level = 0; level <= depth; level++) strcat(options, "}");
    return options;
}

static void *use_nested_networks(void *unused) {
    static sample s;
    make_sample(&s);
    netbag_ensemble *ensemble;
    FAILS(netbag_ensemble_fit(&s.data, NULL, nested_options(124), NULL, &ensemble, &error), OPTION, "more than 64 deep");
    ensemble = fit(&s.data, nested_options(62));
    OK(netbag_ensemble_save(ensemble, "nested", &error));
    netbag_ensemble_free(ensemble);
    OK(netbag_ensemble_load("nested", &ensemble, &error));
    double got[ROWS];
    predict(ensemble, &s.data, got);
    netbag_ensemble_free(ensemble);
    return unused;
}

TEST(the_deepest_network_fits_a_small_stack_and_a_deeper_one_is_refused) {
    pthread_attr_t small;
    pthread_t thread;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 128 << 10) == 0);
    CHECK(pthread_create(&thread, &small, use_nested_networks, NULL) == 0 && pthread_join(thread, NULL) == 0);
}
