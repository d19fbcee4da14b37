//! A graph's forward and backward passes, as calls of the functions in `source/`.
//!
//! An operation hands each octet `v` of its result, at feature `f` and row `r`, to some statements. They store it,
//! or first take it through the pointwise node that follows, which then costs no pass over memory.

use super::layout::starts;
use super::planes::Planes;
use super::print::float;
use super::routines::place;
use crate::config::Precision;
use crate::engine::Spec;
use crate::error::name_of;
use crate::kernels::{Dropout, Noise};
use crate::network::{Activation, Graph, Op};
use crate::optim::treatments;

pub struct Passes<'a> {
    spec: &'a Spec,
    graph: &'a Graph,
    trains: bool,
    starts: Vec<usize>,
    /// For each node, those that read it. A node whose value leaves the pass counts as reading itself.
    readers: Vec<Vec<usize>>,
    pub planes: Planes,
    /// Constant arrays that the passes refer to.
    pub tables: String,
    code: String,
}

impl<'a> Passes<'a> {
    pub fn new(spec: &'a Spec, trains: bool) -> Self {
        let graph = &*spec.graph;
        let mut readers = vec![Vec::new(); graph.nodes.len()];
        for (at, node) in graph.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|&input| readers[input].push(at));
        }
        graph.reported.iter().take(if trains { 1 } else { usize::MAX }).for_each(|&at| readers[at].push(at));
        let (planes, tables, code) = Default::default();
        Self { spec, graph, trains, starts: starts(graph), readers, planes, tables, code }
    }

    /// The methods of `Reporting` or of `Training`, with a statement on each line.
    pub fn methods(&mut self) -> String {
        let (graph, output) = (self.graph, self.graph.reported[0]);
        self.code +=
            "DEVICE void forward(const MicroBatch &batch, const float *weights, float *reports) const {\n";
        (0..graph.nodes.len()).for_each(|at| self.forward(at));
        if !self.trains {
            let mut column = 0;
            for &at in &graph.reported {
                let values = self.value(at);
                self.code += &format!("write_reports({values}, batch.count, reports + {column});\n");
                column += graph.nodes[at].width;
            }
            self.barrier();
            return std::mem::take(&mut self.code) + "}\n";
        }
        let (outputs, gradient) = (self.value(output), self.gradient(output));
        self.planes.phase += 1;
        self.code += &format!(
            "}}\nDEVICE Outputs outputs() const {{ return {{{outputs}.start, {outputs}.stride}}; }}\n\
             DEVICE Outputs output_gradient() const {{ return {{{gradient}.start, {gradient}.stride}}; }}\n\
             DEVICE void backward(const MicroBatch &batch, const float *weights, const Learner &learner) const {{\n"
        );
        (0..graph.nodes.len()).rev().for_each(|at| self.backward(at));
        self.barrier();
        std::mem::take(&mut self.code) + "}\n"
    }

    fn barrier(&mut self) {
        self.code += "__syncthreads();\n";
        self.planes.phase += 1;
    }

    fn plane(&mut self, role: &str, at: usize) -> String {
        let width = if matches!(role, "moments" | "means") { 2 } else { self.graph.nodes[at].width };
        self.planes.touch(format!("{role}_{at}"), width)
    }

    fn value(&mut self, at: usize) -> String {
        self.plane("value", at)
    }

    fn gradient(&mut self, at: usize) -> String {
        self.plane("gradient", at)
    }

    /// The one node that reads this one, if that is pointwise.
    fn sole_pointwise_reader(&self, at: usize) -> Option<usize> {
        let &[reader] = &self.readers[at][..] else { return None };
        (reader != at && matches!(self.graph.nodes[reader].op, Op::Pointwise { .. })).then_some(reader)
    }

    fn table(&mut self, role: &str, at: usize, numbers: &[usize]) -> String {
        let name = format!("{role}_{at}_{}", u8::from(self.trains));
        let numbers = String::from_iter(numbers.iter().map(|number| format!("{number},")));
        self.tables += &format!("__device__ const int {name}[] = {{{numbers}0}};\n");
        name
    }

    /// One phase, in which `sink` gets the octet that the expression `source` gives at each place.
    fn each(&mut self, width: usize, source: &str, sink: &str) {
        self.code += &format!(
            "each_octet<{width}>(batch.rows, [&](int f, int r) {{ return {source}; }}, {});\n",
            lambda(sink)
        );
        self.barrier();
    }

    /// The template arguments of a dense layer's product with this many features down its result.
    fn product_form(&self, at: usize, features: usize) -> String {
        let is_rounded = self.spec.precision_of(&self.graph.nodes[at]) == Precision::Bfloat16;
        format!("{is_rounded}, {}", if features > 16 { "TALL" } else { "1" })
    }

    fn vector(&self, parameter: usize) -> String {
        format!("Octet::of(weights[{} + f])", place(self.starts[parameter]))
    }

    /// The treatment and the start of a parameter.
    pub fn parameter(&self, parameter: usize) -> String {
        let own = self.graph.parameters[parameter].treatment();
        let treatment = treatments(&self.graph.parameters).iter().position(|like| like.treatment() == own);
        format!("{}, {}", place(treatment.expect("every parameter has one")), place(self.starts[parameter]))
    }

    fn forward(&mut self, at: usize) {
        let (node, width) = (&self.graph.nodes[at], self.graph.nodes[at].width);
        let is_done = node.inputs.first().is_some_and(|&input| self.sole_pointwise_reader(input) == Some(at));
        if is_done || width == 0 {
            return;
        }
        if node.op == Op::Normalize {
            let (x, moments) = (self.value(node.inputs[0]), self.plane("moments", at));
            self.code +=
                &format!("row_moments({x}, batch.rows, {}, {moments});\n", float(Op::NORMALIZE_EPSILON));
            self.barrier();
        }
        let inputs = Vec::from_iter(node.inputs.iter().map(|&input| self.value(input)));
        let loads = Vec::from_iter(inputs.iter().map(|input| format!("{input}.load(f, r)")));
        let sink = self.keep(at);
        let plus =
            |bias: Option<usize>| bias.map_or(String::new(), |bias| format!(" + {}", self.vector(bias)));
        let source = match &node.op {
            Op::Input => {
                self.code += &format!("load_inputs<{width}>(batch, {});\n", lambda(&sink));
                return self.barrier();
            }
            &Op::Dense { weight, bias } => {
                let (form, sink) =
                    (self.product_form(at, width), lambda(&format!("v = v{}; {sink}", plus(bias))));
                let (start, x) = (place(self.starts[weight]), &inputs[0]);
                self.code +=
                    &format!("dense_forward<{width}, {form}>(weights + {start}, {x}, batch.rows, {sink});\n");
                return self.barrier();
            }
            Op::Select { features } => {
                format!("{}.load({}[f], r)", inputs[0], self.table("selected", at, features))
            }
            &Op::Affine { gain, bias } => format!("{} * {}{}", loads[0], self.vector(gain), plus(bias)),
            Op::Normalize => {
                format!("({} - {1}.load(0, r)) * {1}.load(1, r)", loads[0], self.plane("moments", at))
            }
            Op::Sum => loads.join(" + "),
            Op::Product => loads.join(" * "),
            Op::Concat => {
                let (mut choices, mut start) = (String::new(), 0);
                for (plane, &input) in inputs.iter().zip(&node.inputs) {
                    let end = start + self.graph.nodes[input].width;
                    choices += &format!("f < {end} ? {plane}.load(f - {start}, r) : ");
                    start = end;
                }
                choices + "Octet::of(0)"
            }
            // A low-rank block does nothing outside training, and does not train here.
            Op::Pointwise { .. } | Op::LowRank { .. } => loads[0].clone(),
            Op::Curves { .. } | Op::Sequence { .. } => unreachable!("it is for the torch engine"),
        };
        self.each(width, &source, &sink);
    }

    /// Statements that take `v`, which is a node's value or a pointwise node's input, as far as it can go.
    fn keep(&mut self, at: usize) -> String {
        let (node, mut code) = (&self.graph.nodes[at], String::new());
        if let Op::Pointwise { activation, scale, dropout } = node.op {
            let Dropout { threshold, gain, .. } = Dropout::new(Noise { key: 0, first_row: 0 }, at, dropout);
            let gain = match self.trains && dropout > 0.0 {
                true => {
                    format!("dropout_mask(batch, {}, f, r, {threshold}, {})", place(at), float(gain * scale))
                }
                false => format!("Octet::of({})", float(scale)),
            };
            let slopes = format!("activate(v, {gain}, activation_{}())", name_of(&activation));
            code = match self.trains && node.learns && activation != Activation::Relu {
                true => format!("{}.store(f, r, {slopes}); ", self.plane("slope", at)),
                false => format!("{slopes}; "),
            };
        }
        let next = self.sole_pointwise_reader(at);
        let is_read_backward =
            matches!(node.op, Op::Normalize | Op::Pointwise { activation: Activation::Relu, .. });
        if next.is_none() || (self.trains && is_read_backward) {
            code += &format!("{}.store(f, r, v); ", self.value(at));
        }
        code + &next.map_or(String::new(), |next| self.keep(next))
    }

    /// Statements that add `v` to a node's gradient. If that is all that a pointwise node gets, it goes on through it.
    fn deliver(&mut self, at: usize) -> String {
        if matches!(self.graph.nodes[at].op, Op::Pointwise { .. }) && self.readers[at].len() == 1 {
            return self.through_pointwise(at);
        }
        let verb = if self.planes.has(&format!("gradient_{at}")) { "add" } else { "store" };
        format!("{}.{verb}(f, r, v);", self.gradient(at))
    }

    fn through_pointwise(&mut self, at: usize) -> String {
        let node = &self.graph.nodes[at];
        let step = match node.op {
            Op::Pointwise { activation: Activation::Relu, scale, dropout } => {
                format!(
                    "v = through_relu(v, {}.load(f, r), {}); ",
                    self.value(at),
                    float((1.0 - dropout).recip() * scale)
                )
            }
            _ => format!("v = v * {}.load(f, r); ", self.plane("slope", at)),
        };
        step + &self.deliver(node.inputs[0])
    }

    /// A node's parameters are updated after its inputs have had their gradients, beside the next node's work.
    fn backward(&mut self, at: usize) {
        let (nodes, node) = (&self.graph.nodes, &self.graph.nodes[at]);
        if !self.planes.has(&format!("gradient_{at}")) {
            return;
        }
        let mut start = 0;
        for (which, &input) in node.inputs.iter().enumerate() {
            if nodes[input].learns && nodes[input].width > 0 {
                self.pass_back(at, which, start);
            }
            start += nodes[input].width;
        }
        let (Op::Dense { weight: own, bias } | Op::Affine { gain: own, bias }) = node.op else { return };
        let (gradient, x) = (self.gradient(at), self.value(node.inputs[0]));
        let vector_gradient = |parameter, terms: String| {
            let (width, place) = (node.width, self.parameter(parameter));
            format!(
                "vector_gradient<{width}>(learner, {place}, batch.rows, [&](int f, int r) {{ return {terms}; }});\n"
            )
        };
        let of_bias =
            bias.map_or(String::new(), |bias| vector_gradient(bias, format!("{gradient}.load(f, r)")));
        let of_own = match node.op {
            _ if nodes[node.inputs[0]].width == 0 => String::new(),
            Op::Affine { .. } => vector_gradient(own, format!("{gradient}.load(f, r) * {x}.load(f, r)")),
            _ => format!(
                "weight_gradient<{}>(learner, {}, {gradient}, {x}, batch.rows);\n",
                self.product_form(at, node.width),
                self.parameter(own)
            ),
        };
        self.code += &(of_own + &of_bias);
    }

    /// Gives one of a node's inputs its part of the gradient. In a concatenation, that part begins at `start`.
    fn pass_back(&mut self, at: usize, which: usize, start: usize) {
        let node = &self.graph.nodes[at];
        let (input, width) = (node.inputs[which], self.graph.nodes[node.inputs[which]].width);
        if node.op == Op::Normalize {
            let (gradient, y, means) = (self.gradient(at), self.value(at), self.plane("means", at));
            self.code += &format!("row_means({gradient}, {y}, batch.rows, {means});\n");
            self.barrier();
        }
        let gradient = self.gradient(at);
        let own = format!("{gradient}.load(f, r)");
        let sink =
            if let Op::Pointwise { .. } = node.op { self.through_pointwise(at) } else { self.deliver(input) };
        let source = match &node.op {
            &Op::Dense { weight, .. } => {
                let (form, start, sink) =
                    (self.product_form(at, width), place(self.starts[weight]), lambda(&sink));
                self.code += &format!(
                    "dense_backward<{width}, {form}>(weights + {start}, {gradient}, batch.rows, {sink});\n"
                );
                return self.barrier();
            }
            Op::Select { features } => {
                let mut order = Vec::from_iter(0..features.len());
                order.sort_by_key(|&place| features[place]);
                let ends = Vec::from_iter(
                    (0..=width).map(|feature| order.partition_point(|&place| features[place] < feature)),
                );
                let (order, ends) = (self.table("order", at, &order), self.table("ends", at, &ends));
                format!("sum_features({gradient}, {order}, {ends}[f], {ends}[f + 1], r)")
            }
            &Op::Affine { gain, .. } => format!("{own} * {}", self.vector(gain)),
            Op::Normalize => {
                let (y, means, moments) =
                    (self.value(at), self.plane("means", at), self.plane("moments", at));
                format!(
                    "({own} - {means}.load(0, r) - {y}.load(f, r) * {means}.load(1, r)) * {moments}.load(1, r)"
                )
            }
            Op::Product => format!("{own} * {}.load(f, r)", self.value(node.inputs[1 - which])),
            Op::Concat => format!("{gradient}.load(f + {start}, r)"),
            Op::Sum | Op::Pointwise { .. } => own,
            Op::Input | Op::Curves { .. } | Op::LowRank { .. } | Op::Sequence { .. } => {
                unreachable!("it has no gradient here")
            }
        };
        self.each(width, &source, &sink);
    }
}

fn lambda(statements: &str) -> String {
    format!("[&](int f, int r, Octet v) {{ {statements} }}")
}
