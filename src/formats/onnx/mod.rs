//! Reading and writing ONNX.

mod declared;
mod notes;
mod passing;
mod proto;
mod read;
mod spelling;
mod tensors;
mod types;
mod versions;
mod write;

pub use declared::with_functions;
pub use notes::{forget_absent, forget_version, inherited_notes};
pub use read::{decode, load};
pub use write::{encode, save};
