//! Atomic writes: a file is made under a temporary name, and renamed once it is whole.
//!
//! Nothing is synced to the device. Renaming guards against interrupts and full disks; what
//! survives a power cut is left to the file system, as it is by `cp`.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use fs4::FileExt;
use tempfile::{Builder, TempPath};

use super::{Stream, cannot, folder_of};
use crate::error::Result;

/// Makes `path` hold `contents`, or leaves it as it was.
pub fn replace(path: &Path, contents: &Stream) -> Result<()> {
    commit(stage(path, contents)?, path)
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
    let data_path = folder_of(path).join(data_name);
    let mut new_data = stage(&data_path, data)?;
    let new_model = stage(path, &model(data_name)?)?;
    if !(path.exists() && data_path.exists()) {
        commit(new_data, &data_path)?;
        return commit(new_model, path);
    }

    // Two renames would pair the old model with the new data for a moment. So an interim model,
    // which reads the new data under its temporary name, takes over first.
    let interim_name = new_data.file_name().unwrap_or_default().to_string_lossy();
    let interim_model = stage(path, &model(&interim_name)?)?;
    let second_name = |name: &Path| {
        fs::hard_link(&new_data, name).or_else(|_| fs::copy(&new_data, name).map(drop))
    };
    let same_data = temporary(&data_path, second_name)?.1;
    commit(interim_model, path)?;
    new_data.disable_cleanup(true);
    commit(same_data, &data_path)?;
    commit(new_model, path)?;
    new_data.disable_cleanup(false);
    Ok(())
}

/// Writes a file that is to take the place and permissions of `path`.
fn stage(path: &Path, contents: &Stream) -> Result<TempPath> {
    let (file, name) = temporary(path, |name| File::create_new(name))?;
    let write = || {
        match path.metadata() {
            Ok(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(old) => file.set_permissions(old.permissions())?,
            // Space that is reserved first is quicker to fill. It would also keep ext4 from saving the
            // data before a rename, so it is reserved only where no old file is at stake.
            Err(_) => drop(file.allocate(contents.size() as u64)),
        }
        contents.write_to(&file)
    };
    write().map_err(cannot("write", path))?;
    Ok(name)
}

fn temporary<T>(beside: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> Result<(T, TempPath)> {
    let made = Builder::new()
        .prefix(".rewrite-")
        .make_in(folder_of(beside), make);
    Ok(made.map_err(cannot("write", beside))?.into_parts())
}

fn commit(staged: TempPath, path: &Path) -> Result<()> {
    let renamed = staged.persist(path);
    renamed.map_err(|failure| cannot("write", path)(failure.error))
}
