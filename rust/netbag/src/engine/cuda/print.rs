//! Numbers and formulas as CUDA source.

use std::fmt::{LowerHex, Write};

use crate::formula::{Formula, Function, Instruction, Operator};
use crate::kernels::Dropout;
use crate::rng::{GOLDEN_GAMMA, MIXING_ROUNDS};

/// By its bits, since no literal stands for infinity.
pub fn double(value: f64) -> String {
    format!("__longlong_as_double({}ll)", value.to_bits() as i64)
        .replace("-9223372036854775808ll", "1ull << 63")
}

pub fn float(value: f32) -> String {
    format!("__uint_as_float({:#x}u)", value.to_bits())
}

/// The parameters and the body of a function from an array of `number`s to another.
pub fn formula(formula: &Formula, number: &str) -> String {
    let mut code = format!("(const {number} *inputs, {number} *results)");
    code += " {\n";
    for (at, instruction) in formula.instructions.iter().enumerate() {
        let value = match *instruction {
            Instruction::Input(input) => format!("inputs[{input}]"),
            Instruction::Constant(value) => format!("{number}({})", double(value)),
            Instruction::Call(function, argument) => format!("{}(t{argument})", name(function)),
            Instruction::Apply(Operator::Add, left, right) => format!("t{left} + t{right}"),
            Instruction::Apply(Operator::Sub, left, right) => format!("t{left} - t{right}"),
            Instruction::Apply(Operator::Mul, left, right) => format!("t{left} * t{right}"),
            Instruction::Apply(Operator::Div, left, right) => format!("t{left} / t{right}"),
            Instruction::MulAdd(left, right, term) => format!("fma(t{left}, t{right}, t{term})"),
            Instruction::IfAbove { left, right, then, otherwise } => {
                format!("t{left} > t{right} ? t{then} : t{otherwise}")
            }
        };
        let _ = writeln!(code, "[[maybe_unused]] const {number} t{at} = {value};");
    }
    code.extend(
        formula.results.iter().enumerate().map(|(at, result)| format!("results[{at}] = t{result};\n")),
    );
    code + "}\n"
}

fn name(function: Function) -> &'static str {
    match function {
        Function::Abs => "fabs",
        Function::Cos => "cos",
        Function::Digamma => "digamma",
        Function::Exp => "exp",
        Function::ExpM1 => "expm1",
        Function::Ln => "log",
        Function::Ln1p => "log1p",
        Function::LnGamma => "lgamma",
        Function::Round => "round",
        Function::Sin => "sin",
        Function::Sqrt => "sqrt",
    }
}

/// A function that takes a number of this type through the rounds of a hash.
fn hash(name: &str, integer: &str, rounds: &[(u32, impl LowerHex)]) -> String {
    let rounds = String::from_iter(
        rounds.iter().map(|(shift, factor)| format!("z = (z ^ z >> {shift}) * {factor:#x}u; ")),
    );
    format!("__device__ inline {integer} {name}({integer} z) {{ {rounds}return z; }}\n")
}

/// The hashes behind random keys and dropout masks.
pub fn hashes() -> String {
    format!(
        "constexpr auto KEY_STEP = {GOLDEN_GAMMA:#x}ull;\nconstexpr auto ROW_STEP = {:#x}u;\n",
        Dropout::ROW_STEP
    ) + &hash("mix_key", "unsigned long long", &MIXING_ROUNDS)
        + &hash("mix_counter", "unsigned", &Dropout::ROUNDS)
}
