//! Resuming after a kill, a full disk or a mistake. Child processes are this test binary again.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use netbag::Kind;
use netbag::ensemble::Ensemble;
use netbag::job::Job;
use netbag::store::FolderLock;
use serde_json::{Value, json};

use crate::support::*;

const CHILD_FOLDER: &str = "NETBAG_TEST_CHECKPOINT";
const CHILD_FILE_LIMIT: &str = "NETBAG_TEST_FILE_LIMIT";

fn job(control: Value) -> Value {
    json!({
        "times": 8, "epochs": 40, "stop_iter": 12, "hidden_units": [24, 24], "dropout": 0.2, "batch_size": 32,
        "schedule": "cosine", "control": control,
    })
}

fn saving_in(folder: &Path) -> Value {
    job(json!({ "checkpoint": folder, "checkpoint_steps": 5, "threads": 2 }))
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = folder
        .read_dir()
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn child(test: &str, folder: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", &format!("checkpoints::{test}")])
        .env(CHILD_FOLDER, folder)
        .stdout(Stdio::null());
    command
}

#[test]
fn twenty_kills_change_no_bit() {
    let sample = Sample::curved(1, 12_000);
    if let Some(folder) = std::env::var_os(CHILD_FOLDER) {
        sample.fit(job(json!({ "checkpoint": Path::new(&folder), "checkpoint_steps": 5 })));
        return;
    }
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Random::new(1));
    let saved_state = || {
        let saved = names_in(folder.path()).into_iter().filter(|name| name.ends_with(".safetensors"));
        saved.map(|name| std::fs::read(folder.path().join(name)).ok()).collect::<Vec<_>>()
    };
    for _ in 0..20 {
        let (before, started) = (saved_state(), Instant::now());
        let mut running = child("twenty_kills_change_no_bit", folder.path()).spawn().unwrap();
        // Each kill comes at a random moment after the child has made progress, however slow the machine is.
        while saved_state() == before
            && started.elapsed() < Duration::from_secs(60)
            && running.try_wait().unwrap().is_none()
        {
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(Duration::from_secs_f64(0.004 * random.uniform()));
        running.kill().unwrap();
        running.wait().unwrap();
    }
    assert!(
        names_in(folder.path()).iter().any(|name| name.starts_with("running-")),
        "no member was running at the last kill"
    );
    let resumed = sample.fit(job(json!({ "checkpoint": folder.path() })));
    assert!(file_bytes(&resumed) == file_bytes(&sample.fit(job(json!({})))));
    let finished = (1..=8).map(|member| format!("finished-{member:06}.safetensors"));
    assert_eq!(
        names_in(folder.path()),
        ["checkpoint.safetensors".to_owned()]
            .into_iter()
            .chain(finished)
            .chain(["netbag.lock".to_owned()])
            .collect::<Vec<_>>()
    );
}

#[cfg(unix)]
#[test]
fn a_disk_that_fills_gives_an_error_and_leaves_the_checkpoint_usable() {
    let sample = Sample::curved(1, 200);
    if let Some(folder) = std::env::var_os(CHILD_FOLDER) {
        let bytes = std::env::var(CHILD_FILE_LIMIT).unwrap().parse().unwrap();
        // SAFETY: both calls only set state of this child process, which runs this one test.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes });
        }
        return assert_refused(
            sample.try_fit(saving_in(Path::new(&folder))),
            Kind::Io,
            &["could not write", "running-"],
        );
    }
    // A running member's file grows with its history, so the limit bites after some saves have succeeded.
    let fit = sample.fit(job(json!({})));
    let folder = tempfile::tempdir().unwrap();
    let limit = 4 * 4 * fit.summary().parameters + 1900;
    let mut filling =
        child("a_disk_that_fills_gives_an_error_and_leaves_the_checkpoint_usable", folder.path());
    assert!(filling.env(CHILD_FILE_LIMIT, limit.to_string()).status().unwrap().success());
    assert!(
        names_in(folder.path()).iter().any(|name| name.starts_with("running-")),
        "{:?}",
        names_in(folder.path())
    );
    assert!(file_bytes(&sample.fit(job(json!({ "checkpoint": folder.path() })))) == file_bytes(&fit));
}

#[test]
fn a_folder_serves_one_fit_and_one_process() {
    let (sample, folder) = (Sample::curved(1, 60), tempfile::tempdir().unwrap());
    let call = tiny(json!({ "control": { "checkpoint": folder.path() } }));
    let seeded_by_host = |default_seed| {
        Ensemble::fit((&sample.data()).into(), &options(&call), default_seed, Job::default()).unwrap()
    };
    assert!(file_bytes(&seeded_by_host(5)) == file_bytes(&seeded_by_host(6)));
    assert!(
        file_bytes(&sample.fit(with(call.clone(), json!({ "times": 6 }))))
            == file_bytes(&sample.fit(tiny(json!({ "times": 6, "seed": 5 }))))
    );

    assert_refused(
        Sample::curved(2, 60).try_fit(call.clone()),
        Kind::Option,
        &["`checkpoint`", "other data"],
    );
    assert_refused(sample.try_fit(with(call.clone(), json!({ "epochs": 7 }))), Kind::Option, &["`epochs`"]);
    assert_refused(sample.try_fit(with(call.clone(), json!({ "seed": 6 }))), Kind::Option, &["`seed`"]);
    let held = FolderLock::acquire(folder.path()).unwrap();
    assert_refused(sample.try_fit(call.clone()), Kind::Busy, &["another fit"]);
    drop(held);
    std::fs::write(folder.path().join("finished-000002.safetensors"), "damaged").unwrap();
    assert_refused(sample.try_fit(call), Kind::Format, &["finished-000002"]);
}
