//! Files in memory, whose pages are read only when touched.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use same_file::Handle;

use super::cannot;
use crate::error::{Result, ensure};
use crate::ir::MappedFile;

const MOST_READS: usize = 16;

pub fn map(path: &Path) -> Result<Arc<MappedFile>> {
    let open = || {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        MappedFile::whole(File::open(path)?).map(Arc::new)
    };
    open().map_err(cannot("read", path))
}

/// Reads a model and the files beside it, and does so again if a writer has replaced it meanwhile.
///
/// A model is always replaced before its data is. So one that is still in place had its own data.
pub fn read_settled<T>(path: &Path, read: impl Fn(Arc<MappedFile>) -> Result<T>) -> Result<T> {
    for _ in 0..MOST_READS {
        let mapped = map(path)?;
        let handle =
            || Handle::from_file(mapped.file.as_ref()?.lock().ok()?.try_clone().ok()?).ok();
        let outcome = read(mapped.clone());
        if handle() == Handle::from_path(path).ok() {
            return outcome;
        }
    }
    Err(cannot("read", path)(io::Error::other(
        "it keeps being replaced",
    )))
}

/// One pass over a mapped file, which lets go of the pages behind it. Linux maps up to 2 MiB
/// around each byte that is touched, so reading just the names of weights would hold much of them.
pub struct Sweep<'f> {
    file: &'f MappedFile,
    rest: Bytes,
    released: usize,
}

impl<'f> Sweep<'f> {
    const STRIDE: usize = 1 << 23;

    pub fn new(file: &'f MappedFile) -> Self {
        Self {
            file,
            rest: file.bytes.clone(),
            released: 0,
        }
    }
}

impl Buf for Sweep<'_> {
    fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.rest
    }

    fn advance(&mut self, count: usize) {
        self.rest.advance(count);
    }

    fn copy_to_bytes(&mut self, length: usize) -> Bytes {
        let taken = self.rest.split_to(length);
        let passed = (self.file.bytes.len() - self.rest.len()) / Self::STRIDE * Self::STRIDE;
        if passed > self.released {
            self.file.release(&self.file.bytes[self.released..passed]);
            self.released = passed;
        }
        taken
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_replaced_while_it_is_read_is_read_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model");
        std::fs::write(&path, "old").unwrap();
        let read = |file: Arc<MappedFile>| {
            if file.bytes == "old" {
                crate::formats::disk::replace(&path, &b"new".to_vec().into())?;
            }
            Ok(file.bytes.clone())
        };
        assert_eq!(read_settled(&path, read).unwrap(), "new");
    }
}
