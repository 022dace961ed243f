//! Files whose bytes tensors share.

use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};

/// Linux maps this much around each byte that is touched, and sometimes more.
const AROUND: usize = 1 << 16;

/// A file, or a part of one, in memory. Pages are read only when touched.
#[derive(Debug)]
pub struct MappedFile {
    /// The file itself, if it is mapped whole and stays open. Readers share its position.
    pub file: Option<Mutex<File>>,
    pub bytes: Bytes,
    map: Arc<Mmap>,
}

struct Shared(Arc<Mmap>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl MappedFile {
    /// Maps a whole file, and keeps it open.
    pub fn whole(file: File) -> io::Result<Self> {
        let mapped = Self::part(&file, &MmapOptions::new())?;
        let file = Some(file.into());
        Ok(Self { file, ..mapped })
    }

    pub fn part(file: &File, range: &MmapOptions) -> io::Result<Self> {
        // SAFETY: the bytes change only if another program writes to the file in place. This one
        // replaces files by renaming, or appends to them, which leaves a mapping as it was.
        let map = Arc::new(unsafe { range.map(file)? });
        let bytes = Bytes::from_owner(Shared(map.clone()));
        let file = None;
        Ok(Self { file, bytes, map })
    }

    /// The same mapping, without the open file.
    pub fn closed(&self) -> Self {
        let (file, bytes, map) = (None, self.bytes.clone(), self.map.clone());
        Self { file, bytes, map }
    }

    /// Where `part` of the bytes starts.
    pub fn offset_of(&self, part: &[u8]) -> usize {
        part.as_ptr().addr() - self.bytes.as_ptr().addr()
    }

    /// Lets go of the pages in and around `part` of the bytes. They are read again if touched.
    pub fn release(&self, part: &[u8]) {
        let start = self.offset_of(part).saturating_sub(AROUND);
        let end = (self.offset_of(part) + part.len() + AROUND).min(self.bytes.len());
        // SAFETY: the mapping is of a file and read-only, so a dropped page reads back the same.
        #[cfg(unix)]
        let _ = unsafe {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            self.map.unchecked_advise_range(advice, start, end - start)
        };
    }
}
