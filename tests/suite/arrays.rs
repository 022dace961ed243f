//! The `.npz` files of `rewrite eval`.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::command::{Folder, assert_contains};
use crate::protobuf::floats;

/// A `.npy` file.
pub fn array(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    let length = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat()
}

/// A compressed archive of one array, `x`.
fn archive(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    zip.start_file("x.npy", options).unwrap();
    zip.write_all(&array(descr, fortran, shape, data)).unwrap();
    zip.finish().unwrap().into_inner()
}

fn passing_x_on() -> Folder {
    let folder = Folder::new();
    folder.write("m.graph", "graph g(x) -> (x) {}");
    folder
}

#[test]
fn arrays_are_read_and_written() {
    let cases = [
        (archive("<f4", "False", "()", &floats([1.5])), "f32[] = 1.5"),
        (
            archive("|b1", "False", "(2,)", &[1, 0]),
            "bool[2] = [true, false]",
        ),
        (
            archive("<f2", "False", "(1,)", &[0, 0x3c]),
            "f16[1] = [1.0]",
        ),
        (archive(">i2", "False", "(1,)", &[1, 0]), "i16[1] = [256]"),
        (
            archive("|u1", "True", "(2, 3)", &[1, 4, 2, 5, 3, 6]),
            "u8[2, 3] = [1, 2, 3, 4, 5, 6]",
        ),
        (archive("<i8", "True", "(0, 3)", &[]), "i64[0, 3] = []"),
    ];
    let folder = passing_x_on();
    for (bytes, expected) in cases {
        folder
            .write("in.npz", bytes)
            .run(&["eval", "m.graph", "--inputs", "in.npz", "-o", "out.npz"]);
        for name in ["in.npz", "out.npz"] {
            assert_eq!(
                folder.run(&["eval", "m.graph", "--inputs", name]),
                format!("x: {expected}\n")
            );
        }
    }
}

#[test]
fn bad_arrays_are_refused() {
    let cases = [
        (b"not an archive".to_vec(), "not a whole .npz file"),
        (
            archive("<U1", "False", "()", &[0; 4]),
            "array `x`: the type '<U1' is not supported",
        ),
        (
            archive("<f4", "False", "(1000000000000,)", &[0; 4]),
            "4 bytes do not make",
        ),
        (
            archive("<f4", "False", "(1000000000000, 1000000000000)", &[]),
            "array `x`",
        ),
    ];
    let folder = passing_x_on();
    for (bytes, message) in cases {
        assert_contains(
            &folder
                .write("in.npz", bytes)
                .refusal(&["eval", "m.graph", "--inputs", "in.npz"]),
            message,
        );
    }
}
