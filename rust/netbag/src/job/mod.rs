//! Running long work on a pool, while the host's thread watches, reports and cancels.

mod float_mode;
mod pool;

use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use float_mode::FloatMode;
pub use pool::{default_threads, note_process, spawn};

use crate::error::catch_panic;
use crate::{Kind, Result};

/// How often the host's progress callback runs.
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// The share of the work that is done, from 0 to 1.
    pub fraction: f64,
    pub members_finished: u64,
    pub members: u64,
}

/// What the host wants to happen next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Continue = 0,
    /// Stop now, and let a fit return the members that have finished.
    Finish = 1,
    /// Stop now, with an error.
    Cancel = 2,
}

/// The state that a job shares with whoever watches it.
#[derive(Debug, Default)]
pub struct Monitor {
    verdict: AtomicU8,
    done: AtomicU64,
    total: AtomicU64,
    members_finished: AtomicU64,
    members: AtomicU64,
}

impl Monitor {
    pub fn tell(&self, verdict: Verdict) {
        self.verdict.fetch_max(verdict as u8, Relaxed);
    }

    pub fn progress(&self) -> Progress {
        let fraction = self.done.load(Relaxed) as f64 / self.total.load(Relaxed).max(1) as f64;
        Progress {
            fraction: fraction.min(1.0),
            members_finished: self.members_finished.load(Relaxed),
            members: self.members.load(Relaxed),
        }
    }

    /// Fails once the host has asked the job to stop.
    #[inline]
    pub fn check(&self) -> Result<()> {
        ensure!(self.verdict.load(Relaxed) == Verdict::Continue as u8, Cancelled, "cancelled by the caller");
        Ok(())
    }

    /// For an engine to read: anything but 0 asks it to stop.
    pub(crate) fn verdict(&self) -> &AtomicU8 {
        &self.verdict
    }

    pub(crate) fn wants_finished_members(&self) -> bool {
        self.verdict.load(Relaxed) == Verdict::Finish as u8
    }

    /// Announces `units` of work, in whatever unit [`Self::advance`] will count.
    pub(crate) fn expect(&self, units: u64, members: u64) {
        self.total.fetch_add(units, Relaxed);
        self.members.fetch_add(members, Relaxed);
    }

    pub(crate) fn advance(&self, units: u64) {
        self.done.fetch_add(units, Relaxed);
    }

    pub(crate) fn member_finished(&self) {
        self.members_finished.fetch_add(1, Relaxed);
    }
}

/// One call's link to its host. The default is neither watched nor cancelled.
#[derive(Default)]
pub struct Job<'a> {
    /// For a host that watches from another thread.
    pub monitor: Arc<Monitor>,
    /// Runs on the calling thread: before the work starts, and then every 50 ms.
    pub on_progress: Option<&'a mut dyn FnMut(Progress) -> Verdict>,
}

impl Job<'_> {
    /// Runs `work` on a pool of `threads`, and waits for it.
    pub fn run<T: Send>(
        mut self,
        threads: usize,
        work: impl FnOnce(&Workers) -> Result<T> + Send,
    ) -> Result<T> {
        let monitor = self.monitor.clone();
        let mut report = || {
            if let Some(on_progress) = &mut self.on_progress {
                monitor.tell(on_progress(monitor.progress()));
            }
        };
        report();
        monitor.check()?;
        let workers = &Workers::new(threads, &monitor);
        let (sender, receiver) = channel();
        pool::lend(threads, |pool| {
            pool.in_place_scope(|scope| {
                scope.spawn(move |_| drop(sender.send(catch_panic(|| work(workers)))));
                loop {
                    match receiver.recv_timeout(TICK) {
                        Ok(result) => return result,
                        Err(RecvTimeoutError::Timeout) => report(),
                        Err(RecvTimeoutError::Disconnected) => bail!(Internal, "a worker vanished"),
                    }
                }
            })
        })
    }

    /// As [`Self::run`] if `long`, and otherwise on the calling thread.
    pub fn run_if_long<T: Send>(
        self,
        long: bool,
        threads: impl FnOnce() -> usize,
        work: impl FnOnce(&Workers) -> Result<T> + Send,
    ) -> Result<T> {
        if long {
            return self.run(threads(), work);
        }
        if let Some(on_progress) = self.on_progress {
            self.monitor.tell(on_progress(Progress::default()));
        }
        self.monitor.check()?;
        let _mode = FloatMode::enter();
        work(&Workers::new(1, &self.monitor))
    }
}

/// The threads of a running job.
pub struct Workers<'a> {
    pub threads: usize,
    pub monitor: &'a Monitor,
    working: AtomicUsize,
}

impl<'a> Workers<'a> {
    fn new(threads: usize, monitor: &'a Monitor) -> Self {
        Self { threads, monitor, working: AtomicUsize::new(1) }
    }

    /// The threads that one worker may use now: its own, and its share of the idle ones.
    #[inline]
    pub fn threads_each(&self) -> usize {
        (self.threads / self.working.load(Relaxed).max(1)).max(1)
    }

    /// Deals `tasks` out in order, to one thread for each of `states`. The first failure stops all.
    pub fn deal<W: Send, T>(
        &self,
        states: &mut [W],
        tasks: impl Iterator<Item = T> + Send,
        work: impl Fn(&mut W, T) -> Result<()> + Sync,
    ) -> Result<()> {
        let tasks = Mutex::new(tasks);
        let next = || lock(&tasks).next();
        let drain = |worker: &mut W| {
            std::iter::from_fn(next)
                .try_for_each(|task| self.monitor.check().and_then(|()| work(worker, task)))
        };
        if let [only] = states {
            return drain(only);
        }
        let outcome = Mutex::new(Ok(()));
        self.working.store(states.len(), Relaxed);
        rayon::scope(|scope| {
            for worker in states {
                scope.spawn(|_| {
                    if let Err(error) = catch_panic(|| drain(worker)) {
                        self.fail(&outcome, error);
                    }
                    self.working.fetch_sub(1, Relaxed);
                });
            }
        });
        self.working.store(1, Relaxed);
        outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps the error that caused the others, and stops the job.
    pub(crate) fn fail(&self, outcome: &Mutex<Result<()>>, error: crate::Error) {
        let mut outcome = lock(outcome);
        let cancelled = error.kind == Kind::Cancelled;
        if outcome.as_ref().err().is_none_or(|first| first.kind == Kind::Cancelled) {
            *outcome = Err(error);
        }
        if !cancelled {
            self.monitor.tell(Verdict::Cancel);
        }
    }

    /// Runs `work` on each task, on all threads.
    pub fn each<T>(
        &self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(T) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut states = vec![(); self.threads.min(tasks.len()).max(1)];
        self.deal(&mut states, tasks, |(), task| work(task))
    }
}

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
