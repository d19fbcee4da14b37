//! One call into the runtime, on a thread of its own if it is long, so that R can watch and interrupt it.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use extendr_api::prelude::{ExternalPtr, Robj, list};
use netbag::error::catch_panic;
use netbag::job::{self, Job, Monitor, Verdict};
use netbag::store::io_error;
use netbag::{Result, bail, memory};

use crate::json;
use crate::reply::{Payload, Reply};
use crate::view::View;

/// The numbers that move into R before their memory is given back.
const MOVED_AT_ONCE: usize = 1 << 20;

/// Whether a model has moved into R since free pages were last returned.
static MODEL_MOVED: AtomicBool = AtomicBool::new(false);

/// A request that is ready to run, and that borrows its arguments for `'a`.
pub struct Work<'a> {
    run: Box<dyn FnOnce(Job) -> Result<Reply> + Send + 'a>,
    is_short: bool,
}

impl<'a> Work<'a> {
    pub fn new(is_short: bool, run: impl FnOnce(Job) -> Result<Reply> + Send + 'a) -> Self {
        Self { run: Box::new(run), is_short }
    }
}

#[derive(Default)]
pub struct Task {
    pub monitor: Arc<Monitor>,
    running: Option<(JoinHandle<()>, Receiver<Result<Reply>>)>,
    reply: Option<Result<Reply>>,
    /// What the work and its reply borrow from.
    arguments: Option<Robj>,
}

impl Task {
    pub fn start(
        &mut self,
        arguments: Robj,
        read: impl for<'a> FnOnce(View<'a>) -> Result<Work<'a>>,
    ) -> Result<()> {
        let work = read(View::of(self.arguments.insert(arguments)))?;
        // SAFETY: the task gives up its arguments only after joining the work's thread, or else never.
        let work = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
        let monitor = self.monitor.clone();
        let run = move || catch_panic(|| (work.run)(Job { monitor, on_progress: None }));
        if work.is_short {
            self.reply = Some(run());
            return Ok(());
        }
        let (sender, receiver) = channel();
        self.running = Some((job::spawn("netbag-task", move || drop(sender.send(run())))?, receiver));
        Ok(())
    }

    /// Whether the work is over. It returns as soon as that is so.
    pub fn wait(&mut self, patience: Duration) -> bool {
        if let Some((_, receiver)) = self.running.as_ref().filter(|_| self.reply.is_none()) {
            self.reply = receiver.recv_timeout(patience).ok();
        }
        self.reply.is_some()
    }

    /// `list(value, kind, length)`, which describes the vector for [`Self::fill`], or `list(value, payload)`.
    pub fn reply(&mut self) -> Result<Robj> {
        let reply = self.reply.as_ref().expect("R waits for the work").as_ref().map_err(Clone::clone)?;
        let value = json::to_r(&reply.value);
        let (kind, length) = match &reply.payload {
            None => return Ok(list!(value = value).into()),
            Some(Payload::Trainer(trainer)) => {
                return Ok(list!(value = value, payload = ExternalPtr::new(trainer.clone())).into());
            }
            Some(Payload::File(writer)) => ("model", writer.size()),
            Some(Payload::Stored(_, size)) => ("model", *size),
            Some(Payload::Bytes(bytes)) => ("raw", bytes.len()),
            Some(Payload::Numbers(numbers)) => ("double", numbers.len()),
        };
        Ok(list!(value = value, kind = kind, length = length as f64).into())
    }

    /// Frees the payload as it goes, so that it is never in memory twice.
    pub fn fill(&mut self, vector: &mut Robj) -> Result<()> {
        const ALLOCATED: &str = "R allocates the vector that the reply describes";
        match self.reply.take().transpose()?.and_then(|reply| reply.payload) {
            Some(Payload::File(writer)) => {
                MODEL_MOVED.store(true, Relaxed);
                writer.write(&mut vector.as_raw_slice_mut().expect(ALLOCATED)).expect(ALLOCATED)
            }
            Some(Payload::Stored(path, _)) => File::open(&path)
                .and_then(|mut file| file.read_exact(vector.as_raw_slice_mut().expect(ALLOCATED)))
                .map_err(|cause| io_error("read", &path, &cause))?,
            Some(Payload::Bytes(bytes)) => {
                vector.as_raw_slice_mut().expect(ALLOCATED).copy_from_slice(&bytes)
            }
            Some(Payload::Numbers(mut numbers)) => {
                while !numbers.is_empty() {
                    let rest = numbers.len().saturating_sub(MOVED_AT_ONCE);
                    vector.as_real_slice_mut().expect(ALLOCATED)[rest..numbers.len()]
                        .copy_from_slice(&numbers[rest..]);
                    numbers.truncate(rest);
                    numbers.shrink_to_fit();
                }
            }
            _ => bail!(Internal, "the reply has nothing to fill a vector with"),
        }
        Ok(())
    }

    /// Cancels the work if it still runs, and frees all that it held.
    pub fn close(&mut self) {
        self.monitor.tell(Verdict::Cancel);
        if let Some((thread, _)) = self.running.take() {
            drop(thread.join());
        }
        (self.reply, self.arguments) = (None, None);
    }
}

impl Drop for Task {
    /// R closes every task, unless a second interrupt stops it. A finalizer must not block, so work
    /// that still runs keeps its arguments for good.
    fn drop(&mut self) {
        self.monitor.tell(Verdict::Cancel);
        if self.running.as_ref().is_some_and(|(thread, _)| !thread.is_finished()) {
            std::mem::forget(self.arguments.take());
        }
        // R's collector has just run. The dead fits that it freed would otherwise stay resident.
        if MODEL_MOVED.swap(false, Relaxed) {
            memory::return_free_pages();
        }
    }
}
