//! Files in memory, whose pages are read only when touched.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;

use super::cannot;
use crate::error::{Result, ensure};
use crate::ir::MappedFile;

pub fn map(path: &Path) -> Result<Arc<MappedFile>> {
    let open = || {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::open(path)?;
        // SAFETY: the bytes change only if another program writes to the file in place. This one
        // replaces files by renaming, which leaves a mapping as it was.
        let bytes = Bytes::from_owner(unsafe { Mmap::map(&file)? });
        let file = file.into();
        Ok(Arc::new(MappedFile { file, bytes }))
    };
    open().map_err(cannot("read", path))
}

/// Maps a file that `model` names, which must lie in its folder. Also gives the canonical path.
pub fn map_beside(model: &Path, location: &str) -> Result<(PathBuf, Arc<MappedFile>)> {
    let leaves = || format!("the data path `{location}` leaves the model's folder");
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    ensure!(
        Path::new(location).components().all(descends),
        "{}",
        leaves()
    );
    let canonical = |path: &Path| path.canonicalize().map_err(cannot("read", path));
    let data = canonical(&folder_of(model).join(location))?;
    // Download caches keep a model and its data as links into one other folder.
    let inside = data.starts_with(canonical(folder_of(model))?)
        || data.starts_with(folder_of(&canonical(model)?));
    ensure!(inside, "{}", leaves());
    let mapped = map(&data)?;
    Ok((data, mapped))
}

pub fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}
