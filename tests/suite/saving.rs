//! Writing models and their data files without losing anything.

use crate::command::{Folder, assert_contains};
use crate::protobuf::*;

fn weights(first: f32) -> Vec<u8> {
    floats((0..5000).map(|index| first + index as f32))
}

/// Writes a model whose one weight lies at an odd offset in `data`.
fn with_data(model_name: &str, data: &str, first: f32) -> Folder {
    let w = external(
        tensor("w", F32, &[5000]),
        &[("location", data), ("offset", "3")],
    );
    let folder = Folder::new();
    folder.write(model_name, model(8, 17, graph(&[], &[], &["w"]).with(5, w)));
    folder.write(data, [&[0; 3], &weights(first)[..]].concat());
    folder
}

#[track_caller]
fn assert_weights(folder: &Folder, name: &str, first: f32) {
    folder.run(&["eval", name, "-o", "w.npz"]);
    assert!(holds(&folder.read("w.npz"), weights(first)), "{name}");
    std::fs::remove_file(folder.path("w.npz")).unwrap();
}

#[test]
fn the_output_has_a_data_file_of_its_own() {
    let (source, other) = (with_data("in.onnx", "weights.bin", 1.0), Folder::new());
    source.run(&[
        "convert",
        "in.onnx",
        "-o",
        other.path("my model.onnx").to_str().unwrap(),
    ]);
    drop(source);
    assert_eq!(other.list(), ["my model.onnx", "my model.onnx.data"]);
    assert_eq!(other.read("my model.onnx.data"), weights(1.0));
    assert_weights(&other, "my model.onnx", 1.0);
}

#[test]
fn a_model_can_be_written_onto_itself() {
    let folder = with_data("m.onnx", "m.onnx.data", 2.0);
    for (from, to) in [
        ("m.onnx", "m.onnx"),
        ("m.onnx", "m.graph"),
        ("m.graph", "m.graph"),
        ("m.graph", "whole.onnx"),
        ("whole.onnx", "whole.onnx"),
    ] {
        folder.run(&["convert", from, "-o", to]);
        assert_weights(&folder, to, 2.0);
    }
    assert_eq!(
        folder.list(),
        [
            "m.graph",
            "m.onnx",
            "m.onnx.data",
            "m.safetensors",
            "whole.onnx"
        ]
    );
}

#[test]
fn the_data_of_a_renamed_input_is_spared() {
    let folder = with_data("backup.onnx", "m.onnx.data", 3.0);
    folder.run(&["convert", "backup.onnx", "-o", "m.onnx"]);
    assert_weights(&folder, "backup.onnx", 3.0);
    assert_weights(&folder, "m.onnx", 3.0);
}

#[test]
fn a_checkpoint_of_the_same_name_is_spared() {
    let folder = with_data("model.onnx", "data", 4.0);
    folder.write("model.safetensors", "a checkpoint");
    assert_contains(
        &folder.refusal(&["convert", "model.onnx", "-o", "model.graph"]),
        "would replace",
    );
    assert_eq!(folder.read("model.safetensors"), b"a checkpoint");
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_the_old_files() {
    let folder = with_data("in.onnx", "data", 5.0);
    folder
        .write("out.onnx", "old model")
        .write("out.onnx.data", "old data");
    // A limit on the size of files fails a write as a full disk does.
    let script = "trap '' XFSZ; ulimit -f 8; exec \"$0\" convert in.onnx -o out.onnx";
    let mut shell = assert_cmd::Command::new("sh");
    shell
        .current_dir(folder.path(""))
        .args(["-c", script, env!("CARGO_BIN_EXE_rewrite")]);
    shell.assert().code(2);
    assert_eq!(
        folder.list(),
        ["data", "in.onnx", "out.onnx", "out.onnx.data"]
    );
    assert_eq!(folder.read("out.onnx"), b"old model");
    assert_eq!(folder.read("out.onnx.data"), b"old data");
}

#[cfg(unix)]
#[test]
fn permissions_are_ordinary_or_kept() {
    use std::os::unix::fs::PermissionsExt;
    let folder = with_data("in.onnx", "data", 6.0);
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    folder.run(&["convert", "in.onnx", "-o", "out.onnx"]);
    assert_eq!(
        [mode("out.onnx"), mode("out.onnx.data")],
        [mode("in.onnx"); 2]
    );
    std::fs::set_permissions(folder.path("out.onnx"), PermissionsExt::from_mode(0o640)).unwrap();
    folder.run(&["convert", "in.onnx", "-o", "out.onnx"]);
    assert_eq!(mode("out.onnx"), 0o640);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = with_data("in.onnx", "data", 7.0);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_rewrite"));
    let done = command
        .arg("convert")
        .arg(folder.path("in.onnx"))
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!((done.status.code(), &done.stderr[..]), (Some(0), &b""[..]));
}

/// Starts to replace `output` while its folder is locked, and gives the writer once it has temporary files.
#[cfg(unix)]
fn held_up(folder: &Folder, output: &str) -> (std::process::Child, std::fs::File) {
    let lock = std::fs::File::open(folder.path("")).unwrap();
    lock.lock().unwrap();
    let mut writer = converting(folder, "in.onnx", output);
    while !folder
        .list()
        .iter()
        .any(|name| name.starts_with(".rewrite-"))
    {
        assert!(writer.try_wait().unwrap().is_none());
        std::thread::yield_now();
    }
    (writer, lock)
}

#[cfg(unix)]
fn converting(folder: &Folder, input: &str, output: &str) -> std::process::Child {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_rewrite"));
    command.current_dir(folder.path(""));
    command
        .args(["convert", input, "-o", output])
        .spawn()
        .unwrap()
}

#[cfg(unix)]
#[test]
fn a_signal_ends_the_run_and_leaves_the_old_files_and_no_others() {
    use std::os::unix::process::ExitStatusExt;
    for output in ["out.onnx", "out.graph"] {
        let folder = with_data("in.onnx", "data", 8.0);
        folder.run(&["convert", "in.onnx", "-o", output]);
        folder.write("data", [&[0; 3], &weights(9.0)[..]].concat());
        let before = folder.list();
        let (mut writer, lock) = held_up(&folder, output);
        // SAFETY: the call touches no memory.
        unsafe { libc::kill(writer.id() as i32, libc::SIGTERM) };
        assert_eq!(writer.wait().unwrap().signal(), Some(libc::SIGTERM));
        drop(lock);
        assert_eq!(folder.list(), before);
        assert_weights(&folder, output, 8.0);

        let (mut writer, lock) = held_up(&folder, output);
        drop(lock);
        assert!(writer.wait().unwrap().success());
        assert_eq!(folder.list(), before);
        assert_weights(&folder, output, 9.0);
    }
}

#[cfg(unix)]
#[test]
fn writers_of_one_model_do_not_mix_their_files() {
    let folder = Folder::new();
    for (name, first) in [("a", 1.0), ("b", 2.0)] {
        let w = external(tensor(name, F32, &[5000]), &[("location", name)]);
        let source = model(8, 17, graph(&[], &[], &[name]).with(5, w));
        folder
            .write(&format!("{name}.onnx"), source)
            .write(name, weights(first));
    }
    folder.run(&["convert", "a.onnx", "-o", "m.onnx"]);
    for _ in 0..20 {
        for mut writer in
            ["a.onnx", "m.onnx", "b.onnx"].map(|input| converting(&folder, input, "m.onnx"))
        {
            assert!(writer.wait().unwrap().success());
        }
        let is_a = folder.run(&["eval", "m.onnx"]).starts_with('a');
        assert_weights(&folder, "m.onnx", if is_a { 1.0 } else { 2.0 });
    }
}
