//! Room on disk for computed weights, which together may be as large as the model.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;

use memmap2::MmapOptions;

use crate::ir::{MappedFile, Tensor};

/// The first tensors stay in memory, so that only a large model needs the disk.
const MOST_HELD_BYTES: usize = 128 << 20;
/// A smaller tensor is not worth one of the few thousand mappings that a process may have.
const SMALLEST_MOVED_BYTES: usize = 256 << 10;

/// A nameless file in the system's folder for temporary files.
pub struct Scratch {
    file: Option<File>,
    /// How many more bytes stay in memory.
    room: usize,
}

impl Default for Scratch {
    fn default() -> Self {
        let (file, room) = (None, MOST_HELD_BYTES);
        Self { file, room }
    }
}

impl Scratch {
    /// An equal tensor, mapped from the file if memory is used up and the disk is not.
    pub fn keep(&mut self, tensor: Tensor) -> Tensor {
        let size = tensor.bytes().len();
        if size < SMALLEST_MOVED_BYTES || tensor.is_mapped() {
            return tensor;
        }
        if size <= self.room {
            self.room -= size;
            return tensor;
        }
        self.append(&tensor).unwrap_or(tensor)
    }

    fn append(&mut self, tensor: &Tensor) -> io::Result<Tensor> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        // Elements are read in place only if they are aligned.
        let offset = file.metadata()?.len().next_multiple_of(64);
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(tensor.bytes())?;
        let size = tensor.bytes().len();
        let mapped = MappedFile::part(file, MmapOptions::new().offset(offset).len(size))?;
        let moved = Tensor::from_bytes(tensor.dtype(), tensor.shape(), mapped.bytes.clone());
        Ok(moved
            .map_err(io::Error::other)?
            .mapped_from(&Arc::new(mapped)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::disk::{Stream, replace};

    #[test]
    fn tensors_past_the_room_move_to_disk_and_are_written_as_they_were() {
        let length = 5_000_001;
        let tensor = |step| Tensor::vector((0..length).map(|i| (i / step) as u8).collect());
        let given = [3, 5, 7].map(tensor);
        let (file, room) = (None, length + 1);
        let mut scratch = Scratch { file, room };
        let kept = given.clone().map(|tensor| scratch.keep(tensor));
        drop(scratch);
        assert_eq!(kept.each_ref().map(Tensor::is_mapped), [false, true, true]);
        assert_eq!(kept, given);

        let mut late_difference = given[1].bytes().to_vec();
        late_difference[length - 1] ^= 1;
        assert_ne!(kept[1], Tensor::vector(late_difference));

        let (folder, mut stream) = (tempfile::tempdir().unwrap(), Stream::default());
        kept.iter().for_each(|tensor| stream.push_tensor(tensor));
        replace(&folder.path().join("data"), &stream).unwrap();
        let written = std::fs::read(folder.path().join("data")).unwrap();
        assert!(written == given.each_ref().map(Tensor::bytes).concat());
    }
}
