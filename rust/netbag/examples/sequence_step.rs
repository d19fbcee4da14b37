//! Prints the seconds of a training step of a network in `bench/sequences/peer.py`, after one that is not timed.
//!
//! `sequence_step transformer|mlstm LENGTH STEPS DEVICE`

use std::error::Error;
use std::time::Instant;

use netbag::config::parse;
use netbag::data::sequences::{Example, Pairs, Source, Texts};
use netbag::job::Job;
use netbag::rng::Stream;
use netbag::sequence::SequenceModel;
use netbag::train::{Loss, Trainer};
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, case, length, steps, device] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a case, a length, a number of steps and a device".into());
    };
    let (length, steps, control): (usize, u32, _) =
        (length.parse()?, steps.parse()?, json!({"device": device}));
    let mut random = Stream::keyed(1);
    let mut draw =
        |count: usize, bound: usize| Vec::from_iter((0..count).map(|_| random.below(bound) as u32));
    let mut work: Box<dyn FnMut(u32) -> netbag::Result<()>> = if case == "mlstm" {
        let letters =
            |codes: Vec<u32>| String::from_iter(codes.into_iter().map(|code| char::from(b'a' + code as u8)));
        let texts = Vec::from_iter((0..2000).map(|_| letters(draw(100, 26))));
        let source = Source::Texts(Texts::from_strs(texts.iter().map(String::as_str))?);
        let network =
            json!({"type": "mlstm", "hidden_units": 512, "embedding": 64, "dropout": 0, "window": length});
        // The whole call is timed, with its planning and initial weights.
        Box::new(move |steps| {
            let options =
                json!({"network": network, "steps": steps, "resample": {"type": "none"}, "control": control});
            SequenceModel::fit(&source, &parse(&options.to_string())?, 0, Job::default()).map(drop)
        })
    } else {
        let pairs = (0..4).map(|_| {
            Ok(Example { ids: draw(length, 998), target: draw(length - 1, 998), vectors: Vec::new() })
        });
        let source = Source::Pairs(Pairs::from_examples(pairs, 0, length)?);
        let network = json!({"type": "transformer", "width": 512, "heads": 8, "layers": 6, "feedforward": 1024, "dropout": 0.1});
        let mut trainer =
            Trainer::new(998, 998, &parse(&json!({"network": network, "control": control}).to_string())?, 0)?;
        Box::new(move |steps| (0..steps).try_for_each(|_| trainer.step(Loss::Sequences(&source)).map(drop)))
    };
    work(1)?;
    let start = Instant::now();
    work(steps)?;
    println!("{}", start.elapsed().as_secs_f64() / f64::from(steps));
    Ok(())
}
