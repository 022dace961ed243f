//! The contents of a file that is yet to be written.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::PoisonError;

use crate::ir::Tensor;

/// A tensor below this size goes through the buffer, which takes fewer system calls.
const SMALLEST_STREAMED: usize = 4096;

/// Bytes with tensors between them. A mapped tensor goes from its file to the new one inside the
/// kernel, so its pages never become resident.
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
        let (mut out, mut done) = (BufWriter::with_capacity(1 << 16, file), 0);
        for (at, tensor) in &self.tensors {
            out.write_all(&self.bytes[done..*at])?;
            copy(tensor, &mut out)?;
            done = *at;
        }
        out.write_all(&self.bytes[done..])?;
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

fn copy(tensor: &Tensor, out: &mut BufWriter<&File>) -> io::Result<()> {
    let size = tensor.bytes().len();
    if size < SMALLEST_STREAMED {
        return out.write_all(&tensor.first_bytes(size));
    }
    let Some((source, offset)) = tensor.origin() else {
        let mut outcome = Ok(());
        tensor.all_pieces(|_, piece| {
            outcome = out.write_all(piece);
            outcome.is_ok()
        });
        return outcome;
    };
    let source = source.lock().unwrap_or_else(PoisonError::into_inner);
    (&*source).seek(SeekFrom::Start(offset))?;
    if io::copy(&mut (&*source).take(size as u64), out)? < size as u64 {
        return Err(io::Error::other(
            "the input file shrank while it was in use",
        ));
    }
    Ok(())
}
