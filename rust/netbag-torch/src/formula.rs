//! Evaluating one of the runtime's formulas on tensors.

use netbag::formula::{Formula, Function, Instruction, Operator};
use tch::{Device, Kind, Result, Tensor};

use crate::host::upload;

pub struct TensorFormula {
    formula: Formula,
    /// For each instruction, its value if it is a constant, and the last one that reads it.
    constants: Vec<Tensor>,
    last_readers: Vec<usize>,
}

impl TensorFormula {
    pub fn new(formula: Formula, kind: Kind, device: Device) -> Result<Self> {
        let mut last_readers = vec![0; formula.instructions.len()];
        let mut constants = vec![None; formula.instructions.len()];
        for (at, instruction) in formula.instructions.iter().enumerate() {
            instruction.operands().for_each(|operand| last_readers[operand] = at);
            if let Instruction::Constant(value) = instruction {
                constants[at] = Some(*value);
            }
        }
        formula.results.iter().for_each(|&result| last_readers[result] = usize::MAX);
        let has_constants = constants.iter().any(Option::is_some);
        let constants = Vec::from_iter(constants.iter().map(|value| value.unwrap_or(0.0)));
        let constants = if has_constants {
            upload(&constants, device)?.f_to_kind(kind)?.f_unbind(0)?
        } else {
            Vec::new()
        };
        Ok(Self { formula, constants, last_readers })
    }

    /// The inputs are broadcast against each other.
    pub fn evaluate(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut values = Vec::<Option<Tensor>>::new();
        for (at, instruction) in self.formula.instructions.iter().enumerate() {
            let value = |operand: usize| values[operand].as_ref().expect("a value is kept for its readers");
            let result = match *instruction {
                Instruction::Input(input) => inputs[input].shallow_clone(),
                Instruction::Constant(_) => self.constants[at].shallow_clone(),
                Instruction::Call(function, argument) => call(function, value(argument))?,
                Instruction::Apply(Operator::Add, left, right) => value(left).f_add(value(right))?,
                Instruction::Apply(Operator::Sub, left, right) => value(left).f_sub(value(right))?,
                Instruction::Apply(Operator::Mul, left, right) => value(left).f_mul(value(right))?,
                Instruction::Apply(Operator::Div, left, right) => value(left).f_div(value(right))?,
                Instruction::MulAdd(left, right, term) => value(term).f_addcmul(value(left), value(right))?,
                Instruction::IfAbove { left, right, then, otherwise } => {
                    value(then).f_where_self(&value(left).f_gt_tensor(value(right))?, value(otherwise))?
                }
            };
            values.push(Some(result));
            let spent = instruction.operands().filter(|&operand| self.last_readers[operand] == at);
            spent.for_each(|operand| values[operand] = None);
        }
        Ok(self.formula.results.iter().flat_map(|&at| &values[at]).map(Tensor::shallow_clone).collect())
    }
}

fn call(function: Function, x: &Tensor) -> Result<Tensor> {
    match function {
        Function::Abs => x.f_abs(),
        Function::Cos => x.f_cos(),
        Function::Digamma => x.f_digamma(),
        Function::Exp => x.f_exp(),
        Function::ExpM1 => x.f_expm1(),
        Function::Ln => x.f_log(),
        Function::Ln1p => x.f_log1p(),
        Function::LnGamma => x.f_lgamma(),
        Function::Round => x.f_round(),
        Function::Sin => x.f_sin(),
        Function::Sqrt => x.f_sqrt(),
    }
}
