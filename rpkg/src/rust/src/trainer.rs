//! The verbs on trainers. `trainer` is the external pointer, and `batch` is `list(x, y, weights, offset)`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use extendr_api::prelude::{ExternalPtr, GetSexp};
use extendr_ffi::{R_NilValue, SEXP};
use netbag::config::{Control, Options};
use netbag::error::catch_panic;
use netbag::family::Family;
use netbag::job::{Job, lock};
use netbag::sequence::Decoding;
use netbag::train::{Loss, Trainer};
use netbag::{Result, bail, ensure, error, memory};
use serde::Serialize;

use crate::frame::{Data, Frame, Predictors, Vector};
use crate::reply::{Payload, Reply, SharedTrainer, guarded};
use crate::request::Raw;
use crate::source::GivenSource;
use crate::task::Work;
use crate::view::View;

#[expect(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn Rf_ScalarReal(value: f64) -> SEXP;
}

/// None if the pointer has been through serialisation.
fn shared(pointer: View) -> Option<SharedTrainer> {
    let pointer = ExternalPtr::<SharedTrainer>::try_from(pointer.robj()).ok()?;
    pointer.try_addr().ok().cloned()
}

requests!(Creation {
    "trainer_new" => New { features: usize, outputs: usize, options: Options, default_seed: usize },
    "trainer_revive" => Revive { bytes: Raw<'a> },
    "trainer_load" => Load { path: PathBuf, control: Option<Control> },
});

requests!(TrainerRequest {
    "trainer_step" => Step { batch: GivenLoss<'a> },
    "trainer_accumulate" => Accumulate { batch: GivenLoss<'a> },
    "trainer_evaluate" => Evaluate { batch: GivenLoss<'a> },
    "trainer_generate" => Generate { decoding: Decoding, source: GivenSource },
    /// These two go row by row, and their value is the number of rows.
    "trainer_outputs" => Outputs { batch: Predictors<'a>, training: bool },
    "trainer_predict" => Predict { batch: Predictors<'a> },
    "trainer_apply" => Apply {},
    "trainer_status" => Status {},
    "trainer_reset_loss" => ResetLoss {},
    "trainer_set_learn_rate" => SetLearnRate { learn_rate: f64 },
    "trainer_shapes" => Shapes {},
    "trainer_parameter" => Parameter { name: String },
    "trainer_set_parameter" => SetParameter { name: String, value: Frame<'a> },
    "trainer_bytes" => Bytes {},
    "trainer_save" => Save { path: PathBuf },
    "trainer_restore" => Restore { bytes: Raw<'a> },
});

pub enum GivenLoss<'a> {
    Family(Data<'a>),
    Sequences(GivenSource),
    /// The predictors, with the value and the gradient that R's own loss has given for them.
    Host(Frame<'a>, f64, Frame<'a>),
}

arguments! {
    list, name:
    GivenLoss<'a> => Ok(match (Option::read(list, "source")?, Option::read(list, "gradient")?) {
        (Some(source), _) => Self::Sequences(source),
        (_, Some(gradient)) => Self::Host(Frame::read(list.get(name), "x")?, list.number("value")?, gradient),
        _ => Self::Family(Data::read(list, name)?),
    });
}

#[derive(Serialize)]
struct Shape<'a> {
    name: &'a str,
    shape: &'a [usize],
}

pub fn work_for<'a>(verb: &str, arguments: View<'a>) -> Result<Option<Work<'a>>> {
    if let Some(creation) = Creation::read(verb, arguments)? {
        return Ok(Some(Work::new(false, |_| creation.run())));
    }
    let Some(request) = TrainerRequest::read(verb, arguments)? else { return Ok(None) };
    let trainer = shared(arguments.get("trainer")).ok_or_else(|| {
        error!(Format, "the trainer lost its state, as it does in serialisation `version` 2")
    })?;
    let is_short = lock(&trainer).is_short(request.rows());
    Ok(Some(Work::new(is_short, move |job: Job| {
        let mut trainer = lock(&trainer);
        let own = std::mem::replace(&mut trainer.monitor, job.monitor);
        let reply = catch_panic(|| request.run(&mut trainer));
        trainer.monitor = own;
        reply
    })))
}

impl Creation<'_> {
    /// The value tells whether the trainer reads sequences.
    fn run(self) -> Result<Reply> {
        let trainer = match self {
            Self::New { features, outputs, options, default_seed } => {
                Trainer::new(features, outputs, &options, default_seed as u64)
            }
            // SAFETY: a trainer copies what it reads.
            Self::Revive { bytes } => Trainer::from_bytes(unsafe { bytes.shared() }, None),
            Self::Load { path, control } => Trainer::load(&path, control),
        }?;
        Reply::with(&trainer.reads_sequences(), Payload::Trainer(Arc::new(Mutex::new(trainer))))
    }
}

impl TrainerRequest<'_> {
    /// It costs about as much as a pass over this many rows.
    fn rows(&self) -> usize {
        match self {
            Self::Step { batch } | Self::Accumulate { batch } | Self::Evaluate { batch } => match batch {
                GivenLoss::Family(Data { rows: Predictors { x, .. }, .. }) | GivenLoss::Host(x, ..) => {
                    x.rows()
                }
                GivenLoss::Sequences(_) => usize::MAX,
            },
            Self::Outputs { batch, .. } | Self::Predict { batch } => batch.x.rows(),
            Self::Generate { .. } | Self::Save { .. } => usize::MAX,
            _ => 1,
        }
    }

    fn run(self, trainer: &mut Trainer) -> Result<Reply> {
        match self {
            Self::Step { batch } => Reply::of(&batch.spend(trainer, Trainer::step)?),
            Self::Accumulate { batch } => Reply::of(&batch.spend(trainer, Trainer::accumulate)?),
            Self::Evaluate { batch } => Reply::of(&batch.spend(trainer, Trainer::evaluate)?),
            Self::Generate { decoding, source } => {
                let source = source.open(&trainer.monitor)?;
                Reply::of_generated(trainer.generate(&source, &decoding)?)
            }
            Self::Outputs { batch, training } => {
                Reply::with(&batch.x.rows(), Payload::Numbers(trainer.outputs(&batch.x.table()?, training)?))
            }
            Self::Predict { batch } => {
                let mut numbers = memory::filled(batch.x.rows() * trainer.status().predictions, 0.0)?;
                trainer.predict(&batch.x.table()?, batch.offset(), &mut numbers)?;
                Reply::with(&batch.x.rows(), Payload::Numbers(numbers))
            }
            Self::Apply {} => Reply::of(&trainer.apply()?),
            Self::Status {} => Reply::of(&trainer.status()),
            Self::ResetLoss {} => {
                trainer.reset_loss();
                Reply::of(&())
            }
            Self::SetLearnRate { learn_rate } => Reply::of(&trainer.set_learn_rate(learn_rate)?),
            Self::Shapes {} => Reply::of(&Vec::from_iter(
                trainer.parameters().iter().map(|one| Shape { name: &one.name, shape: &one.shape }),
            )),
            Self::Parameter { name } => Reply::with(
                &(),
                Payload::Numbers(memory::collect(trainer.parameter(&name)?.into_iter().map(f64::from))?),
            ),
            Self::SetParameter { name, value } => {
                Reply::of(&trainer.set_parameter(&name, &by_row(&value, |number| number as f32)?)?)
            }
            Self::Bytes {} => Reply::with(&(), Payload::File(trainer.writer()?)),
            Self::Save { path } => Reply::of(&trainer.writer()?.save(&path)?),
            // SAFETY: a trainer copies what it reads.
            Self::Restore { bytes } => Reply::of(&trainer.restore(unsafe { bytes.shared() })?),
        }
    }
}

impl GivenLoss<'_> {
    fn spend(self, trainer: &mut Trainer, on: fn(&mut Trainer, Loss) -> Result<f64>) -> Result<f64> {
        match self {
            Self::Family(mut batch) => {
                batch.y.0.iter_mut().try_for_each(|y| code_classes(y, trainer))?;
                on(trainer, Loss::Family(&batch.dataset()?))
            }
            Self::Sequences(source) => {
                let source = source.open(&trainer.monitor)?;
                on(trainer, Loss::Sequences(&source))
            }
            Self::Host(x, value, gradient) => {
                let gradient = by_row(&gradient, |slope| slope)?;
                let mut given = |_: &[f64], wanted: &mut [f64]| {
                    wanted.copy_from_slice(&gradient);
                    Ok(value)
                };
                on(trainer, Loss::Host(&x.table()?, &mut given))
            }
        }
    }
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
        let Ok(batch) = Data::of(batch) else { return Ok(None) };
        let mut trainer = lock(&trainer);
        let on = match verb.texts().flatten().next().as_deref() {
            Some("step") => Trainer::step,
            Some("accumulate") => Trainer::accumulate,
            _ => Trainer::evaluate,
        };
        trainer
            .is_short(batch.rows.x.rows())
            .then(|| GivenLoss::Family(batch).spend(&mut trainer, on))
            .transpose()
    });
    // SAFETY: R gets each value before it next allocates.
    unsafe {
        match loss {
            Ok(Some(loss)) => Rf_ScalarReal(loss),
            Ok(None) => R_NilValue,
            Err(error) => guarded(|| Err(error)).get(),
        }
    }
}
