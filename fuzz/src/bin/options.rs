//! Parses text as each kind of options, and builds and plans the networks that it describes.

#![no_main]

use netbag::config::{Options, parse};
use netbag::data::Dataset;
use netbag::ensemble::{EffectsQuery, Ensemble, ImportanceQuery, Query};
use netbag::job::Job;
use netbag::train::{Loss, Trainer};
use netbag_fuzz::{confined, dataset, levels, plain_table};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (parse::<Query>(text), parse::<ImportanceQuery>(text), parse::<EffectsQuery>(text));
    let Ok(mut options) = parse::<Options>(text) else { return };
    let _ = options.control.check();
    options.control = confined();
    let levels = levels();
    for classes in [false, true] {
        let _ = Ensemble::plan((&dataset(&levels, classes)).into(), &options, Job::default());
    }
    if let Ok(mut trainer) = Trainer::new(3, 1, &options, 0) {
        let _ = trainer.step(Loss::Family(&Dataset::new(plain_table(3), plain_table(1))));
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    netbag_fuzz::mutate(data, size, most, seed)
});
