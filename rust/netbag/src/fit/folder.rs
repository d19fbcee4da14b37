//! Where members' weights are kept: in memory, in a folder, or nowhere.

use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use super::file::parameter_table;
use super::{Data, Fit};
use crate::Result;
use crate::config::{Control, Keep};
use crate::memory::Array;
use crate::network::Graph;
use crate::store::{Contents, Reader, Writer, io_error};
use crate::train::Member;

/// A folder by its full path, so that the fit still finds it after the host changes directory.
pub fn absolute(keep: Keep) -> Result<Keep> {
    let Keep::Folder(folder) = keep else { return Ok(keep) };
    let full = std::path::absolute(&folder).map_err(|cause| io_error("use the folder", &folder, &cause))?;
    ensure!(full.to_str().is_some(), Option, "the path of `keep` is not valid UTF-8: `{}`", full.display());
    Ok(Keep::Folder(full))
}

/// The hash in the name lets fits share a folder without overwriting each other.
fn path(folder: &Path, member: &Member) -> PathBuf {
    folder.join(format!("member-{:06}-{:016x}.safetensors", member.id.index + 1, member.weights_hash))
}

fn existing_path(folder: &Path, member: &Member) -> Result<PathBuf> {
    let path = path(folder, member);
    ensure!(
        path.exists(),
        Io,
        "`{}` is missing. If its folder has moved, give the new place as `keep`",
        path.display()
    );
    Ok(path)
}

/// Leaves a finished member holding only what `keep` wants in memory.
pub fn put_away(mut member: Member, keep: &Keep, graph: &Graph) -> Result<Member> {
    if *keep == Keep::Members {
        return Ok(member);
    }
    let weights = std::mem::take(&mut member.weights);
    if let Keep::Folder(folder) = keep {
        std::fs::create_dir_all(folder).map_err(|cause| io_error("create the folder", folder, &cause))?;
        let mut writer = Writer::new(
            Contents::Member,
            &serde_json::json!({ "member": member.id, "parameters": parameter_table(graph) }),
        );
        writer.matrix("weights", weights.len(), [weights]);
        writer.save(&path(folder, &member))?;
    }
    Ok(member)
}

impl<D: Data> Fit<D> {
    /// Where new members go: with the old ones, which `control.keep` may say have moved.
    pub(super) fn keep_for_growing(&self, control: &Control) -> Result<Keep> {
        let ours = &self.about.keep;
        let keep = control.keep.clone().map_or(Ok(ours.clone()), absolute)?;
        let (Keep::Folder(_), Keep::Folder(folder)) = (ours, &keep) else {
            ensure!(keep == *ours, Option, "`keep` cannot change as a fit grows");
            return Ok(keep);
        };
        self.members.iter().try_for_each(|member| existing_path(folder, member).map(drop))?;
        Ok(keep)
    }

    /// A member's weights. A folder in `control.keep` says where the members' folder has moved to.
    pub(crate) fn weights(&self, member: &Member, control: &Control) -> Result<Array<f32>> {
        let folder = match (&self.about.keep, &control.keep) {
            (Keep::Members, _) => return Ok(member.weights.clone()),
            (Keep::Predictions, _) => bail!(
                Argument,
                "this fit has no weights, as `keep` was \"predictions\": it can give only the rows given at fit time"
            ),
            (Keep::Folder(_), Some(Keep::Folder(folder))) | (Keep::Folder(folder), _) => folder,
        };
        Reader::load(&existing_path(folder, member)?, Contents::Member, |reader, _: IgnoredAny| {
            let weights = reader.matrix("weights", 1, self.graph.parameter_count())?;
            ensure!(Member::hash_of(&weights) == member.weights_hash, Format, "it holds another member");
            Ok(weights)
        })
    }
}
