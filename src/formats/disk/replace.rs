//! Atomic writes: a file is made under a temporary name, and renamed once it is whole.
//!
//! It is synced first if it takes the place of another, so that a power cut cannot cost both.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use fs4::FileExt;
use tempfile::{Builder, TempPath};

use super::folder::Folder;
use super::signals::{self, Reprieve};
use super::{Stream, cannot, folder_of};
use crate::error::Result;

/// Makes `path` hold `contents`, or leaves it as it was.
pub fn replace(path: &Path, contents: &Stream) -> Result<()> {
    let _reprieve = Reprieve::begin();
    let new = Staged::write(path, contents)?;
    if path.exists() {
        new.sync()?;
    }
    new.commit()
}

/// Writes a model with a data file beside it, so that the pair on disk is whole at every moment.
///
/// `model` gives the contents of a model that looks for its data under a given name.
pub fn replace_with_data(
    path: &Path,
    data_name: &str,
    data: &Stream,
    model: impl Fn(&str) -> Result<Stream>,
) -> Result<()> {
    let _reprieve = Reprieve::begin();
    let (folder, data_path) = (Folder::around(path), folder_of(path).join(data_name));
    let mut new_data = Staged::write(&data_path, data)?;
    let new_model = Staged::write(path, &model(data_name)?)?;
    let sync_if_replacing = || match path.exists() || data_path.exists() {
        true => new_data.sync().and_then(|()| new_model.sync()),
        false => Ok(()),
    };
    // The first time spares other writers the wait. The second is for files that one has just made.
    sync_if_replacing()?;
    folder.lock().map_err(cannot("write", path))?;
    sync_if_replacing()?;
    if !(path.exists() && data_path.exists()) {
        new_data.commit()?;
        if path.exists() {
            folder.sync();
        }
        return new_model.commit();
    }

    // Two renames would pair the old model with the new data for a moment. So an interim model,
    // which reads the new data under its temporary name, takes over first.
    let interim_name = new_data.name.file_name().unwrap_or_default();
    let interim_model = Staged::write(path, &model(&interim_name.to_string_lossy())?)?;
    interim_model.sync()?;
    let same_data = new_data.second_name()?;
    same_data.sync()?;
    interim_model.commit()?;
    new_data.name.disable_cleanup(true);
    for staged in [same_data, new_model] {
        folder.sync();
        staged.commit()?;
    }
    folder.sync();
    new_data.name.disable_cleanup(false);
    Ok(())
}

/// A file under a temporary name, which is removed unless it is committed.
struct Staged<'p> {
    file: File,
    name: TempPath,
    destination: &'p Path,
}

impl<'p> Staged<'p> {
    /// Writes a file that is to take the place and permissions of `destination`.
    fn write(destination: &'p Path, contents: &Stream) -> Result<Self> {
        let staged = Self::make(destination, |name| File::create_new(name))?;
        let write = || {
            match destination.metadata() {
                Ok(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
                Ok(old) => staged.file.set_permissions(old.permissions())?,
                Err(_) => {}
            }
            // Space that is reserved first is quicker to fill.
            let _ = staged.file.allocate(contents.size() as u64);
            contents.write_to(&staged.file)
        };
        write().map_err(cannot("write", destination))?;
        Ok(staged)
    }

    /// The same contents, under another temporary name.
    fn second_name(&self) -> Result<Self> {
        Self::make(self.destination, |name| {
            if fs::hard_link(&self.name, name).is_ok() {
                return self.file.try_clone();
            }
            let mut copy = File::create_new(name)?;
            let copied = io::copy(&mut File::open(&self.name)?, &mut copy);
            let copied =
                copied.and_then(|_| copy.set_permissions(self.file.metadata()?.permissions()));
            copied
                .map(|()| copy)
                .inspect_err(|_| drop(fs::remove_file(name)))
        })
    }

    fn make(destination: &'p Path, open: impl FnMut(&Path) -> io::Result<File>) -> Result<Self> {
        let made = Builder::new()
            .prefix(".rewrite-")
            .make_in(folder_of(destination), open);
        let (file, name) = made.map_err(cannot("write", destination))?.into_parts();
        Ok(Self {
            file,
            name,
            destination,
        })
    }

    /// Syncing can take long, so it also gives way to a signal.
    fn sync(&self) -> Result<()> {
        let synced = self.file.sync_all().and_then(|()| signals::check());
        synced.map_err(cannot("write", self.destination))
    }

    fn commit(self) -> Result<()> {
        let renamed = self.name.persist(self.destination);
        renamed.map_err(|failure| cannot("write", self.destination)(failure.error))
    }
}
