//! Starts both corpora from `seeds.jsonl`: each line as options, and the models that those options give.

use std::fs;
use std::path::Path;

use netbag::config::{Keep, Options, parse};
use netbag::data::Dataset;
use netbag::ensemble::Ensemble;
use netbag::job::Job;
use netbag::store::Writer;
use netbag::train::{Loss, Trainer};
use netbag_fuzz::{dataset, levels, plain_table, swap_length};

fn write(target: &str, number: usize, input: &[u8]) -> std::io::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join(format!("seed-{number}")), input)
}

/// Options with `times` are an ensemble's, and the others a trainer's.
fn model(options: &Options) -> netbag::Result<Writer> {
    if options.times.is_none() {
        let mut trainer = Trainer::new(3, 1, options, 0)?;
        let batch = Dataset::new(plain_table(3), plain_table(1));
        trainer.step(Loss::Family(&batch))?;
        trainer.accumulate(Loss::Family(&batch))?;
        return trainer.writer();
    }
    let levels = levels();
    let data = dataset(&levels, options.family == Some(netbag::family::Family::Multinomial));
    let ahead = (options.control.keep == Some(Keep::Predictions)).then_some((&data.x).into());
    Ensemble::fit(netbag::ensemble::TableInput { ahead, ..(&data).into() }, options, 0, Job::default())?
        .writer()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for (number, line) in (1..).zip(include_str!("../../seeds.jsonl").lines()) {
        write("options", number, line.as_bytes())?;
        let mut file = model(&parse(line)?).map_err(|error| error.within(line))?.into_vec()?;
        swap_length(&mut file);
        write("model_file", number, &file)?;
    }
    Ok(())
}
