/* What R may jump out of, and so cannot be done from Rust: large allocations, expanding lazy
   vectors, interrupts, and the vectors with methods of our own. */

#include <limits.h>
#include <string.h>

#include <R.h>
#include <Rinternals.h>

#include <R_ext/Altrep.h>
#include <R_ext/Rdynload.h>

void R_init_netbag_extendr(DllInfo *dll);
SEXP netbag_r_learn(SEXP trainer, SEXP verb, SEXP batch);

static SEXP check_interrupt(SEXP arguments) {
  (void)arguments;
  R_CheckUserInterrupt();
  return R_NilValue;
}

/* Deeper than any options that the runtime takes. */
#define MOST_DEPTH 100

/* A vector that is past the limit on rows stays lazy, and the runtime refuses it. */
static void expand_all(SEXP object, int depth) {
  if (TYPEOF(object) == VECSXP && depth < MOST_DEPTH) {
    for (R_xlen_t at = 0; at < XLENGTH(object); at++) expand_all(VECTOR_ELT(object, at), depth + 1);
  } else if (ALTREP(object) && XLENGTH(object) <= INT_MAX && !DATAPTR_OR_NULL(object)) {
    (void)DATAPTR_RO(object);
  }
  if (Rf_isVector(object) && depth < MOST_DEPTH) {
    SEXP labels[] = {R_NamesSymbol, R_DimSymbol, R_DimNamesSymbol, R_LevelsSymbol};
    for (size_t at = 0; at < sizeof labels / sizeof *labels; at++) {
      expand_all(Rf_getAttrib(object, labels[at]), depth + 1);
    }
  }
}

/* expand(arguments) */
static SEXP expand(SEXP arguments) {
  expand_all(CADR(arguments), 0);
  return R_NilValue;
}

/* learn(trainer, verb, batch) */
static SEXP learn(SEXP arguments) {
  expand_all(CADDDR(arguments), 0);
  return netbag_r_learn(CADR(arguments), CADDR(arguments), CADDDR(arguments));
}

/* A hook is an empty raw vector that is serialised as the bytes that its call gives, and is read
   back as those bytes. */
static R_altrep_class_t hook_class;

static SEXP new_hook(SEXP arguments) {
  return R_new_altrep(hook_class, CADR(arguments), R_NilValue);
}

static R_xlen_t hook_length(SEXP hook) {
  (void)hook;
  return 0;
}

static void *hook_data(SEXP hook, Rboolean writable) {
  static Rbyte nothing;
  (void)hook;
  (void)writable;
  return &nothing;
}

static SEXP hook_serialize(SEXP hook) { return Rf_eval(R_altrep_data1(hook), R_BaseEnv); }

static SEXP hook_unserialize(SEXP class, SEXP bytes) {
  (void)class;
  return bytes;
}

/* A model's bytes, with a mark that says whether their checksum has been checked. Neither a copy
   nor serialisation keeps the mark, and writing to the bytes clears it. */
static R_altrep_class_t marked_class;

static R_xlen_t marked_length(SEXP marked) { return XLENGTH(R_altrep_data1(marked)); }

static const void *marked_data_to_read(SEXP marked) { return DATAPTR_RO(R_altrep_data1(marked)); }

static void *marked_data(SEXP marked, Rboolean writable) {
  if (writable) {
    R_set_altrep_data2(marked, R_NilValue);
    if (MAYBE_SHARED(R_altrep_data1(marked))) {
      R_set_altrep_data1(marked, Rf_duplicate(R_altrep_data1(marked)));
    }
  }
  return (void *)marked_data_to_read(marked);
}

static Rbyte marked_element(SEXP marked, R_xlen_t at) { return RAW_ELT(R_altrep_data1(marked), at); }

/* is_verified(bytes) */
static SEXP is_verified(SEXP arguments) {
  SEXP bytes = CADR(arguments);
  return Rf_ScalarLogical(R_altrep_inherits(bytes, marked_class) && R_altrep_data2(bytes) != R_NilValue);
}

/* mark_verified(list, position) marks that element where it is. Its value stays the same. */
static SEXP mark_verified(SEXP arguments) {
  R_xlen_t at = Rf_asInteger(CADDR(arguments)) - 1;
  SEXP list = CADR(arguments), bytes = VECTOR_ELT(list, at);
  if (R_altrep_inherits(bytes, marked_class)) {
    R_set_altrep_data2(bytes, Rf_ScalarLogical(TRUE));
  } else {
    SET_VECTOR_ELT(list, at, R_new_altrep(marked_class, bytes, Rf_ScalarLogical(TRUE)));
  }
  return R_NilValue;
}

/* allocate(type, length), where the type may be "model". Unlike raw() and double(), it touches no
   page, so a model can move in as the runtime lets go of it. */
static SEXP allocate(SEXP arguments) {
  const char *type = CHAR(Rf_asChar(CADR(arguments)));
  R_xlen_t length = (R_xlen_t)Rf_asReal(CADDR(arguments));
  if (strcmp(type, "model") != 0) return Rf_allocVector(Rf_str2type(type), length);
  SEXP marked = R_new_altrep(marked_class, PROTECT(Rf_allocVector(RAWSXP, length)), R_NilValue);
  UNPROTECT(1);
  return marked;
}

#define ROUTINE(name, arguments) {"c_" #name, (DL_FUNC)(void (*)(void))name, arguments}

static const R_ExternalMethodDef routines[] = {
    ROUTINE(allocate, 2), ROUTINE(check_interrupt, 0), ROUTINE(expand, 1),
    ROUTINE(learn, 3), ROUTINE(new_hook, 1), ROUTINE(is_verified, 1), ROUTINE(mark_verified, 2),
    {NULL, NULL, 0}};

void R_init_netbag(DllInfo *dll) {
  hook_class = R_make_altraw_class("serialization_hook", "netbag", dll);
  R_set_altrep_Length_method(hook_class, hook_length);
  R_set_altvec_Dataptr_method(hook_class, hook_data);
  R_set_altrep_Serialized_state_method(hook_class, hook_serialize);
  R_set_altrep_Unserialize_method(hook_class, hook_unserialize);
  marked_class = R_make_altraw_class("model_bytes", "netbag", dll);
  R_set_altrep_Length_method(marked_class, marked_length);
  R_set_altvec_Dataptr_method(marked_class, marked_data);
  R_set_altvec_Dataptr_or_null_method(marked_class, marked_data_to_read);
  R_set_altraw_Elt_method(marked_class, marked_element);
  /* extendr owns the table for .Call(), so these go in the one for .External(). */
  R_registerRoutines(dll, NULL, NULL, NULL, routines);
  R_init_netbag_extendr(dll);
}
