//! Turning statements into source. Those that differ only in their places become calls of one function, since
//! compiling a product takes about a second.

use std::collections::BTreeMap;
use std::fmt::Display;

/// A statement that occurs less often is left where it is, with its places as constants.
const LEAST_CALLS: usize = 3;

/// Marks an offset or a node's number in a statement.
pub fn place(number: impl Display) -> String {
    format!("`{number}`")
}

fn is_product(statement: &str) -> bool {
    statement.starts_with("dense_") || statement.starts_with("weight_gradient")
}

/// Takes statements, one to a line. Returns the functions, whose names start with `prefix`, and the new lines.
pub fn share(prefix: &str, code: &str) -> (String, String) {
    let form = |line: &str| {
        let parts = line.split('`').enumerate();
        String::from_iter(
            parts.map(|(at, part)| if at % 2 == 0 { part.to_owned() } else { format!("place_{}", at / 2) }),
        )
    };
    let mut forms = BTreeMap::<String, usize>::new();
    code.lines().filter(|line| is_product(line)).for_each(|line| *forms.entry(form(line)).or_default() += 1);
    let shared = Vec::from_iter(forms.into_iter().filter(|form| form.1 >= LEAST_CALLS).map(|form| form.0));
    // Only a weight's gradient needs the learner.
    let context = |form: &str| {
        if form.contains("learner") { ("Learner ", "learner") } else { ("const float *", "weights") }
    };

    let function = |(at, form): (usize, &String)| {
        let places =
            String::from_iter((0..form.matches("place_").count()).map(|at| format!(", int place_{at}")));
        let (kind, name) = context(form);
        format!(
            "__device__ __noinline__ void {prefix}_{at}(MicroBatch batch, float *scratch, {kind}{name}{places}) {{ {form} }}\n"
        )
    };
    let statement = |line: &str| match shared.binary_search(&form(line)) {
        Ok(at) => {
            let places =
                String::from_iter(line.split('`').skip(1).step_by(2).map(|place| format!(", {place}")));
            format!("{prefix}_{at}(batch, scratch, {}{places});\n", context(line).1)
        }
        Err(_) => line.replace('`', "") + "\n",
    };
    (shared.iter().enumerate().map(function).collect(), code.lines().map(statement).collect())
}
