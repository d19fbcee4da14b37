//! Memory stays flat, and is all given back.

use netbag::ensemble::Ensemble;
use netbag::job::Job;
use netbag::memory::{reset_peak, usage};
use serde_json::json;

use crate::resident::{peak_growth, status};
use crate::sample::{Sample, options, with};
use crate::support::{predicted, small_fit, trained, trainer};

const FLAT: usize = 5_000_000;

alone! {
    fn many_fits_leave_the_resident_size_flat() {
        let sample = Sample::new(60, 3);
        let after = |fits: usize| {
            (0..fits).for_each(|_| drop(sample.fit(&small_fit()).unwrap()));
            status("VmRSS")
        };
        let (at_20, at_200) = (after(20), after(180));
        assert!(at_200 < at_20 + FLAT, "{at_20} grew to {at_200}");
    }

    fn many_epochs_leave_the_peak_flat() {
        let sample = Sample::new(30, 3);
        let peak = |epochs: usize| {
            let options = options(&with(&small_fit(), json!({"times": 1, "epochs": epochs, "control": {"threads": 1}})));
            let (_, fitted) = peak_growth(|| Ensemble::fit((&sample.data()).into(), &options, 0, Job::default()).unwrap());
            assert_eq!(fitted.summary().members[0].epochs, epochs as u64);
            status("VmHWM")
        };
        let (short, long) = (peak(200), peak(20_000));
        assert!(long < short + FLAT, "{short} grew to {long}");
    }

    fn tensors_are_counted_while_they_live() {
        let sample = Sample::new(200, 3);
        let json = with(&small_fit(), json!({"network": {"hidden_units": [100, 100]}}));
        let fitted = sample.fit(&json).unwrap();
        predicted(&fitted, &sample.data().x, &json!({"control": {"engine": "torch"}}));
        drop(fitted);
        assert_eq!((usage().live_tensors, usage().live_bytes), (0, 0));
        let (planned, counted) = (sample.plan(&json).unwrap().peak_bytes, usage().peak_bytes);
        assert!((planned / 3..=planned).contains(&counted), "{counted} of {planned}");

        reset_peak();
        let mut trainer = trainer(3, 1, &json!({"optimizer": "adam", "control": {"engine": "torch"}}));
        assert_eq!(usage().live_bytes, 4 * size_of::<f32>() * trainer.status().parameters);
        trained(&mut trainer, &sample, 1);
        assert!(usage().live_tensors > 4);
        drop(trainer);
        assert_eq!((usage().live_tensors, usage().live_bytes), (0, 0));
    }
}
