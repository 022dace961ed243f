//! Reading and writing ONNX.

mod proto;
mod read;
mod spelling;
mod tensors;
mod types;
mod versions;
mod write;

pub use read::{decode, load};
pub use write::{encode, save};
