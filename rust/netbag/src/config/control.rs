//! How to run a job. Nothing here changes what is learnt, beyond rounding.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Limit;
use crate::{Result, job, memory};

const MOST_THREADS: usize = 1024;
const CHECKPOINT_SECONDS: f64 = 60.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EngineChoice {
    #[default]
    Auto,
    Fused,
    Torch,
}

/// The numbers that large products are computed in. Weights, sums of gradients and the optimiser are always float32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    #[default]
    Float32,
    Bfloat16,
}

/// What a fit keeps of each member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", expecting = r#"expected "members", "predictions" or a folder"#)]
pub enum Keep {
    #[default]
    Members,
    /// Only its predictions, for rows given at fit time.
    Predictions,
    /// Its weights go to a file in this folder.
    #[serde(untagged)]
    Folder(PathBuf),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Control {
    pub threads: Option<usize>,
    pub engine: EngineChoice,
    /// "cpu", "cuda" or "cuda:N".
    pub device: Option<String>,
    pub precision: Precision,
    /// In bytes.
    pub memory_limit: Option<Limit>,
    /// The most rows in one micro-batch, for those who know better than the plan.
    pub piece_rows: Option<Limit>,
    /// The most members that train as one stack on the torch engine. By default only CUDA stacks them.
    pub stack: Option<Limit>,
    pub keep: Option<Keep>,
    pub checkpoint: Option<PathBuf>,
    pub checkpoint_seconds: Option<f64>,
    pub checkpoint_steps: Option<Limit>,
    /// Whether a host that draws a progress bar should draw it.
    pub progress: Option<bool>,
}

impl Control {
    pub fn check(&self) -> Result<()> {
        if let Some(threads) = self.threads {
            ensure!(
                (1..=MOST_THREADS).contains(&threads),
                Option,
                "`threads` must be from 1 to {MOST_THREADS}, not {threads}"
            );
        }
        let device = self.device();
        let numbered = device.strip_prefix("cuda:").is_some_and(|number| number.parse::<u8>().is_ok());
        ensure!(
            numbered || matches!(device, "cpu" | "cuda"),
            Option,
            "`device` must be \"cpu\", \"cuda\" or \"cuda:N\", not \"{device}\""
        );
        ensure!(self.checkpoint_seconds() > 0.0, Option, "`checkpoint_seconds` must be above 0");
        ensure!(
            self.checkpoint.is_some()
                || (self.checkpoint_seconds.is_none() && self.checkpoint_steps.is_none()),
            Option,
            "`checkpoint_seconds` and `checkpoint_steps` have no effect without `checkpoint`"
        );
        if let Some(Keep::Folder(folder)) = &self.keep {
            let word = folder.to_string_lossy().to_lowercase();
            ensure!(
                !matches!(word.trim_end_matches('s'), "member" | "prediction"),
                Option,
                "`keep` must be \"members\", \"predictions\" or a folder. For a folder of that name, write \"./{}\"",
                folder.display()
            );
        }
        ensure!(self.checkpoint != Some(PathBuf::new()), Option, "`checkpoint` must name a folder");
        ensure!(
            self.keep != Some(Keep::Folder(PathBuf::new())),
            Option,
            "`keep` must be \"members\", \"predictions\" or a folder"
        );
        Ok(())
    }

    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(job::default_threads)
    }

    pub fn device(&self) -> &str {
        self.device.as_deref().unwrap_or("cpu")
    }

    /// Whether it asks for members to be stacked.
    pub fn stacks(&self) -> bool {
        self.stack.is_some_and(|members| members.get() > 1)
    }

    pub fn memory_limit(&self) -> usize {
        self.memory_limit.map_or_else(memory::default_limit, Limit::get)
    }

    pub fn checkpoint_seconds(&self) -> f64 {
        self.checkpoint_seconds.unwrap_or(CHECKPOINT_SECONDS)
    }
}
