//! Mapping files, and replacing them without loss. Nothing here knows a format.

mod folder;
mod map;
mod replace;
mod scratch;
mod signals;
mod stream;

use std::io;
use std::path::Path;

pub use map::{Sweep, folder_of, map, map_beside, read_settled};
pub use replace::{replace, replace_with_data};
pub use scratch::Scratch;
pub use stream::Stream;

use crate::error::{Error, ErrorKind};

/// Describes the failure of `action`, such as "read", on a file.
pub fn cannot(action: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        Error::new(format!("cannot {action} {}: {error}", path.display())).of_kind(ErrorKind::Io)
    }
}
