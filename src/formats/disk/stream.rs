//! The contents of a file that is yet to be written.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::PoisonError;

use super::signals;
use crate::ir::Tensor;

/// Linux caches whole, aligned blocks in large pages. That is twice as quick as a copy inside the
/// kernel, for which the tensors of a model are seldom aligned.
const BLOCK_BYTES: usize = 1 << 18;

/// Bytes with tensors between them. A mapped tensor is read from its file a block at a time, so
/// its pages never become resident.
#[derive(Default)]
pub struct Stream {
    bytes: Vec<u8>,
    /// Each tensor, with the number of `bytes` that precede it.
    tensors: Vec<(usize, Tensor)>,
    tensor_bytes: usize,
}

impl Stream {
    pub fn size(&self) -> usize {
        self.bytes.len() + self.tensor_bytes
    }

    /// The buffer to push further bytes on.
    pub fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    pub fn push_tensor(&mut self, tensor: &Tensor) {
        self.tensor_bytes += tensor.bytes().len();
        self.tensors.push((self.bytes.len(), tensor.clone()));
    }

    pub fn append(&mut self, other: Self) {
        let start = self.bytes.len();
        let moved = other.tensors.into_iter();
        self.tensors
            .extend(moved.map(|(at, tensor)| (start + at, tensor)));
        self.bytes.extend(other.bytes);
        self.tensor_bytes += other.tensor_bytes;
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let (mut all, mut done) = (Vec::with_capacity(self.size()), 0);
        for (at, tensor) in &self.tensors {
            all.extend(&self.bytes[done..*at]);
            all.extend(tensor.bytes());
            done = *at;
        }
        all.extend(&self.bytes[done..]);
        all
    }

    pub fn write_to(&self, file: &File) -> io::Result<()> {
        let block = vec![0; self.size().clamp(1, BLOCK_BYTES)];
        let (mut out, mut done) = (
            Blocks {
                file,
                block,
                filled: 0,
            },
            0,
        );
        for (at, tensor) in &self.tensors {
            out.push(&self.bytes[done..*at])?;
            out.push_tensor(tensor)?;
            done = *at;
        }
        out.push(&self.bytes[done..])?;
        out.flush()
    }
}

impl From<Vec<u8>> for Stream {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            ..Self::default()
        }
    }
}

/// A file that is written in whole blocks. `BufWriter` would pass large writes on as they come.
struct Blocks<'f> {
    file: &'f File,
    block: Vec<u8>,
    filled: usize,
}

impl Blocks<'_> {
    fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.copy(bytes, bytes.len())
    }

    fn push_tensor(&mut self, tensor: &Tensor) -> io::Result<()> {
        let Some((source, offset)) = tensor.origin() else {
            let mut outcome = Ok(());
            tensor.all_pieces(|_, piece| {
                outcome = self.push(piece);
                outcome.is_ok()
            });
            return outcome;
        };
        let source = source.lock().unwrap_or_else(PoisonError::into_inner);
        (&*source).seek(SeekFrom::Start(offset))?;
        let copied = self.copy(&*source, tensor.bytes().len());
        copied.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::other("the input file shrank while it was in use")
            }
            _ => error,
        })
    }

    fn copy(&mut self, mut source: impl Read, mut size: usize) -> io::Result<()> {
        while size > 0 {
            let count = size.min(self.block.len() - self.filled);
            source.read_exact(&mut self.block[self.filled..][..count])?;
            (self.filled, size) = (self.filled + count, size - count);
            if self.filled == self.block.len() {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        signals::check()?;
        let filled = std::mem::take(&mut self.filled);
        self.file.write_all(&self.block[..filled])
    }
}
