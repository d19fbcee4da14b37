//! The name to use in place of one that is misspelt, or that comes from another library.

/// Our name, and what others call the same thing. Case, dots and underscores do not count.
const SYNONYMS: [(&str, &[&str]); 21] = [
    ("learn_rate", &["lr", "learningrate", "learningrateinit", "eta", "rate", "stepsize"]),
    ("penalty", &["weightdecay", "decay", "l2", "lambda", "alpha", "wd", "regularization"]),
    ("stop_iter", &["patience", "earlystopping", "earlystoppingrounds", "niternochange"]),
    ("epochs", &["maxit", "maxiter", "maxepochs", "nepochs", "numepochs", "iterations", "nrounds"]),
    (
        "times",
        &["nestimators", "members", "ntree", "ntrees", "numtrees", "trees", "nbagg", "repeats", "b", "n"],
    ),
    (
        "hidden_units",
        &["hidden", "size", "units", "layers", "hiddenlayersizes", "hiddenlayers", "hiddensize"],
    ),
    ("batch_size", &["batch", "bs", "minibatch"]),
    ("seed", &["randomstate", "randomseed"]),
    ("family", &["loss", "objective", "distribution", "lossfunction"]),
    ("optimizer", &["solver", "optim"]),
    ("schedule", &["scheduler", "rateschedule", "lrscheduler"]),
    ("gradient_clip", &["clipnorm", "clip", "maxgradnorm", "gradclip"]),
    ("dropout", &["dropoutrate"]),
    ("tol", &["mindelta", "tolerance"]),
    ("quantile_levels", &["quantiles", "tau", "probs"]),
    ("threads", &["njobs", "nthread", "nthreads", "numthreads", "cores", "ncores", "workers"]),
    ("progress", &["verbose"]),
    ("level", &["conflevel", "confidence"]),
    ("pred_int", &["prediction", "interval"]),
    ("conf_int", &["confidence"]),
    ("gaussian", &["mse", "normal", "regression"]),
];

/// Options that a fit takes only inside `control`.
const OF_CONTROL: [&str; 7] =
    ["threads", "engine", "device", "precision", "memory_limit", "checkpoint", "progress"];

/// What follows the complaint about a name: which one was meant if that is clear, and otherwise all of them.
pub fn advice(given: &str, known: &[&str]) -> String {
    let plain = |name: &str| name.to_lowercase().replace(['.', '_'], "");
    let given = String::from_iter(plain(given).chars().take(40));

    let controls = OF_CONTROL.into_iter().filter(|_| known.contains(&"control"));
    let candidates = Vec::from_iter(known.iter().copied().chain(controls));
    let synonym =
        SYNONYMS.iter().find(|(ours, theirs)| theirs.contains(&&*given) && candidates.contains(ours));
    let distance = |name: &&str| strsim::osa_distance(&given, &plain(name));
    let misspelt =
        candidates.iter().copied().min_by_key(distance).filter(|name| distance(name) <= name.len() / 4);
    match synonym.map(|synonym| synonym.0).or(misspelt) {
        Some(meant) => {
            format!(": use `{meant}`{}", if known.contains(&meant) { "" } else { " in `control`" })
        }
        None if known.is_empty() => ", and there are none".to_owned(),
        None => format!(", expected one of `{}`", known.join("`, `")),
    }
}
