//! The verbs on trainers. `trainer` is the external pointer, and `batch` is `list(x, y, weights, offset)`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use extendr_api::prelude::{ExternalPtr, GetSexp};
use extendr_ffi::{R_NilValue, SEXP};
use netbag::config::{Control, Options};
use netbag::data::sequences::Source;
use netbag::error::catch_panic;
use netbag::family::Family;
use netbag::job::lock;
use netbag::sequence::Decoding;
use netbag::train::{Loss, Trainer};
use netbag::{Result, bail, ensure, error, memory};
use serde_json::json;

use crate::frame::{Data, Frame, Rows, Vector};
use crate::json::parse;
use crate::sequence::generated_reply;
use crate::source::Given;
use crate::task::{Payload, Reply, Work};
use crate::view::View;

#[expect(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn Rf_ScalarReal(value: f64) -> SEXP;
}

pub type Shared = Arc<Mutex<Trainer>>;

/// None if the pointer has been through serialisation.
fn shared(pointer: View) -> Option<Shared> {
    let pointer = ExternalPtr::<Shared>::try_from(pointer.robj()).ok()?;
    pointer.try_addr().ok().cloned()
}

/// The value tells whether the trainer reads sequences.
fn created(make: impl FnOnce() -> Result<Trainer> + Send + 'static) -> Result<Work> {
    Ok(Work::long(|_| {
        let trainer = make()?;
        Reply::with(&trainer.reads_sequences(), Payload::Trainer(Arc::new(Mutex::new(trainer))))
    }))
}

pub fn work_for(verb: &str, arguments: View) -> Result<Work> {
    match verb {
        "new" => {
            let (features, outputs) = (arguments.count("features")?, arguments.count("outputs")?);
            let (options, seed): (Options, _) =
                (parse(arguments.get("options"))?, arguments.count("default_seed")?);
            created(move || Trainer::new(features, outputs, &options, seed as u64))
        }
        "revive" => {
            let bytes = arguments.get("bytes").bytes()?;
            created(|| Trainer::from_bytes(bytes, None))
        }
        "load" => {
            let path = PathBuf::from(arguments.text("path")?);
            let control: Option<Control> = arguments.get("control").given().map(parse).transpose()?;
            created(move || Trainer::load(&path, control))
        }
        "step" | "accumulate" | "evaluate" => learn(verb, arguments),
        "generate" => {
            let decoding: Decoding = parse(arguments.get("decoding"))?;
            with_source(arguments, move |trainer, source| {
                generated_reply(trainer.generate(source, &decoding)?)
            })
        }
        "outputs" | "predict" => forward(verb == "predict", arguments),
        "apply" => with_trainer(arguments, 1, |trainer| Reply::of(&trainer.apply()?)),
        "status" => with_trainer(arguments, 1, |trainer| Reply::of(&trainer.status())),
        "reset_loss" => with_trainer(arguments, 1, |trainer| {
            trainer.reset_loss();
            Reply::of(&())
        }),
        "set_learn_rate" => {
            let rate = arguments.number("learn_rate")?;
            with_trainer(arguments, 1, move |trainer| Reply::of(&trainer.set_learn_rate(rate)?))
        }
        "shapes" => with_trainer(arguments, 1, |trainer| {
            let shapes =
                trainer.parameters().iter().map(|one| json!({ "name": one.name, "shape": one.shape }));
            Reply::of(&Vec::from_iter(shapes))
        }),
        "parameter" => {
            let name = arguments.text("name")?;
            with_trainer(arguments, 1, move |trainer| {
                Reply::with(
                    &(),
                    Payload::Numbers(memory::collect(trainer.parameter(&name)?.into_iter().map(f64::from))?),
                )
            })
        }
        "set_parameter" => {
            let (name, value) = (arguments.text("name")?, Frame::read(arguments, "value")?);
            let values = by_row(&value, |number| number as f32)?;
            with_trainer(arguments, 1, move |trainer| Reply::of(&trainer.set_parameter(&name, &values)?))
        }
        "bytes" => with_trainer(arguments, 1, |trainer| Reply::with(&(), Payload::File(trainer.writer()?))),
        "save" => {
            let path = PathBuf::from(arguments.text("path")?);
            with_trainer(arguments, usize::MAX, move |trainer| Reply::of(&trainer.writer()?.save(&path)?))
        }
        "restore" => {
            let bytes = arguments.get("bytes").bytes()?;
            with_trainer(arguments, 1, |trainer| Reply::of(&trainer.restore(bytes)?))
        }
        _ => bail!(Internal, "there is no verb `trainer_{verb}`"),
    }
}

/// Work on a trainer that costs about as much as a pass over `rows` rows.
fn with_trainer(
    arguments: View,
    rows: usize,
    work: impl FnOnce(&mut Trainer) -> Result<Reply> + Send + 'static,
) -> Result<Work> {
    let trainer = shared(arguments.get("trainer")).ok_or_else(|| {
        error!(Format, "the trainer lost its state, as it does in serialisation `version` 2")
    })?;
    let is_short = lock(&trainer).is_short(rows);
    Ok(Work::new(is_short, move |job| {
        let mut trainer = lock(&trainer);
        let own = std::mem::replace(&mut trainer.monitor, job.monitor);
        let reply = catch_panic(|| work(&mut trainer));
        trainer.monitor = own;
        reply
    }))
}

fn with_source(
    arguments: View,
    work: impl FnOnce(&mut Trainer, &Source) -> Result<Reply> + Send + 'static,
) -> Result<Work> {
    let given = Given::read(arguments.get("source"))?;
    with_trainer(arguments, usize::MAX, |trainer| {
        let source = given.open(&trainer.monitor)?;
        work(trainer, &source)
    })
}

fn by_row<T>(frame: &Frame, convert: impl Fn(f64) -> T) -> Result<Vec<T>> {
    let table = frame.table()?;
    let mut values = memory::with_capacity(table.rows() * table.columns().len())?;
    for row in 0..table.rows() {
        values.extend(table.columns().iter().map(|column| convert(column.values.get(row))));
    }
    Ok(values)
}

/// Checks a factor's levels against the trainer, and makes codes of classes numbered from 1.
fn code_classes(y: &mut Vector, trainer: &Trainer) -> Result<()> {
    let status = trainer.status();
    match (status.family, y.levels.as_ref().map(Vec::len)) {
        (Family::Multinomial, None) => {
            let is_class =
                |class: &f64| class.fract() == 0.0 && (1.0..=status.outputs as f64).contains(class);
            if let Some(row) = y.numbers.iter().position(|class| !is_class(class)) {
                bail!(
                    Data,
                    "`y` is {} in row {}, but classes are 1 to {}",
                    y.numbers[row],
                    row + 1,
                    status.outputs
                );
            }
            y.numbers.to_mut().iter_mut().for_each(|class| *class -= 1.0);
        }
        (Family::Multinomial, Some(levels)) => {
            ensure!(
                levels == status.outputs,
                Data,
                "`y` has {levels} levels, and the trainer {}",
                status.outputs
            )
        }
        (Family::Binomial, Some(levels)) => {
            ensure!(levels == 2, Data, "`y` has {levels} levels, and the trainer 2")
        }
        (_, Some(_)) => bail!(Data, "`y` is a factor, so `family` must be \"binomial\" or \"multinomial\""),
        (_, None) => {}
    }
    Ok(())
}

fn use_loss(trainer: &mut Trainer, verb: &str, loss: Loss) -> Result<f64> {
    match verb {
        "step" => trainer.step(loss),
        "accumulate" => trainer.accumulate(loss),
        _ => trainer.evaluate(loss),
    }
}

fn use_batch(trainer: &mut Trainer, verb: &str, mut batch: Data) -> Result<f64> {
    batch.y.0.iter_mut().try_for_each(|y| code_classes(y, trainer))?;
    use_loss(trainer, verb, Loss::Family(&batch.dataset()?))
}

/// With `value` and `gradient`, which R's loss has already given for this batch, they stand for the family.
fn learn(verb: &str, arguments: View) -> Result<Work> {
    let verb = verb.to_owned();
    if arguments.get("source").given().is_some() {
        return with_source(arguments, move |trainer, source| {
            Reply::of(&use_loss(trainer, &verb, Loss::Sequences(source))?)
        });
    }
    if arguments.get("gradient").given().is_none() {
        let batch = Data::read(arguments.get("batch"))?;
        return with_trainer(arguments, batch.rows.x.rows(), move |trainer| {
            Reply::of(&use_batch(trainer, &verb, batch)?)
        });
    }
    let (x, value) = (Frame::read(arguments.get("batch"), "x")?, arguments.number("value")?);
    let gradient = by_row(&Frame::read(arguments, "gradient")?, |slope| slope)?;
    with_trainer(arguments, x.rows(), move |trainer| {
        let mut given = |_: &[f64], wanted: &mut [f64]| {
            wanted.copy_from_slice(&gradient);
            Ok(value)
        };
        Reply::of(&use_loss(trainer, &verb, Loss::Host(&x.table()?, &mut given))?)
    })
}

/// Predictions, or the outputs that a loss gets, row by row. The value is the number of rows.
fn forward(predicts: bool, arguments: View) -> Result<Work> {
    let (batch, training) = (Rows::read(arguments.get("batch"))?, arguments.get("training").flag());
    with_trainer(arguments, batch.x.rows(), move |trainer| {
        let x = batch.x.table()?;
        if !predicts {
            return Reply::with(&x.rows(), Payload::Numbers(trainer.outputs(&x, training)?));
        }
        let mut numbers = memory::filled(x.rows() * trainer.status().predictions, 0.0)?;
        trainer.predict(&x, batch.offset(), &mut numbers)?;
        Reply::with(&x.rows(), Payload::Numbers(numbers))
    })
}

/// A short step with no task around it, since a task costs more than the step. It gives the loss, a
/// failure, or NULL if the call must go the long way.
///
/// # Safety
/// Only `.External()` may call it, which protects the arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netbag_r_learn(trainer: SEXP, verb: SEXP, batch: SEXP) -> SEXP {
    // SAFETY: the arguments outlive this call, and nothing that borrows from them does.
    let [trainer, verb, batch] = [trainer, verb, batch].map(|argument| unsafe { View::new(argument) });
    let loss = catch_panic(|| {
        let Some(trainer) = shared(trainer) else { return Ok(None) };
        // The long way turns columns of other classes into numbers.
        let Ok(batch) = Data::read(batch) else { return Ok(None) };
        let mut trainer = lock(&trainer);
        let verb = verb.texts().flatten().next().unwrap_or_default();
        trainer.is_short(batch.rows.x.rows()).then(|| use_batch(&mut trainer, &verb, batch)).transpose()
    });
    // SAFETY: R gets each value before it next allocates.
    unsafe {
        match loss {
            Ok(Some(loss)) => Rf_ScalarReal(loss),
            Ok(None) => R_NilValue,
            Err(error) => crate::guarded(|| Err(error)).get(),
        }
    }
}
