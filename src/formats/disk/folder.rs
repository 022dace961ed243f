//! A folder in which files are renamed.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::{folder_of, signals};

/// A writer holds the lock for a few renames. Whoever holds it for this long is not one.
const PATIENCE: Duration = Duration::from_secs(60);

/// It has no handle where a folder cannot be opened, as on Windows.
pub struct Folder(Option<File>);

impl Folder {
    pub fn around(path: &Path) -> Self {
        Self(File::open(folder_of(path)).ok())
    }

    /// Keeps other writers waiting until it is dropped, if the file system has locks. A lock on the
    /// folder itself leaves no file behind, and ends with a process that is killed.
    pub fn lock(&self) -> io::Result<()> {
        let began = Instant::now();
        while let Some(Err(TryLockError::WouldBlock)) = self.0.as_ref().map(File::try_lock) {
            signals::check()?;
            if began.elapsed() > PATIENCE {
                return Err(io::Error::other("another process keeps its folder locked"));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Makes the renames so far reach the device before any later one, if the file system can.
    pub fn sync(&self) {
        let _ = self.0.as_ref().map(File::sync_all);
    }
}
