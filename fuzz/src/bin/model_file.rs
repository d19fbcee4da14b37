//! Opens bytes as an ensemble and as a trainer, and uses whatever opens. Errors are fine; panics are not.

#![no_main]

use netbag::config::Keep;
use netbag::data::Dataset;
use netbag::ensemble::{Ensemble, Query, RowsAsked, Type};
use netbag::job::Job;
use netbag::store::Trust;
use netbag::train::{Loss, Trainer};
use netbag::{Bytes, Result};
use netbag_fuzz::{ROWS, confined, plain_table, repair_checksum, swap_length};

/// A file may describe any number of training rows, and their answers are rightly large.
const MOST_ANSWERS: usize = 100_000;

const TYPES: [Type; 12] = [
    Type::Numeric,
    Type::Class,
    Type::Prob,
    Type::Members,
    Type::ConfInt,
    Type::PredInt,
    Type::Quantile,
    Type::Density,
    Type::Terms,
    Type::States,
    Type::Coefficients,
    Type::Embedding,
];

fn use_ensemble(bytes: Bytes) -> Result<()> {
    let ensemble = Ensemble::from_bytes(bytes, Trust::Verify)?;
    let summary = ensemble.summary();
    serde_json::to_string(&summary).unwrap();
    ensemble.history().for_each(drop);
    let _ = ensemble.error_curve();
    let _ = Ensemble::merge(&[&ensemble]);
    ensemble.writer()?.into_vec()?;
    let x = plain_table(summary.predictors.len().max(1));
    // Members in a folder would send the fuzzer to paths of its own making.
    let new = (*summary.keep == Keep::Members).then_some(RowsAsked::New((&x).into()));
    for query in TYPES.map(Query::from) {
        let Ok(names) = ensemble.column_names(&query) else { continue };
        for source in [RowsAsked::OutOfBag, RowsAsked::Kept].into_iter().chain(new) {
            if ensemble.rows(source) * names.len() <= MOST_ANSWERS {
                let _ = ensemble.predict_vec(source, &query, Job::default());
            }
        }
    }
    Ok(())
}

fn use_trainer(bytes: Bytes) -> Result<()> {
    let mut trainer = Trainer::from_bytes(bytes.clone(), Some(confined()))?;
    let status = trainer.status();
    let x = plain_table(status.features);
    trainer.predict(&x, None, &mut vec![0.0; ROWS * status.predictions])?;
    let _ = trainer.step(Loss::Family(&Dataset::new(x, plain_table(1))));
    trainer.restore(bytes)?;
    trainer.writer()?.into_vec().map(drop)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut bytes = input.to_vec();
    swap_length(&mut bytes).and_then(|()| repair_checksum(&mut bytes));
    let bytes = Bytes::from(bytes);
    let _ = use_ensemble(bytes.clone());
    let _ = use_trainer(bytes);
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    netbag_fuzz::mutate(data, size, most, seed)
});
