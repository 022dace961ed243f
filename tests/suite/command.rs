//! Running `rewrite` in a folder of its own.

use std::fs;
use std::path::PathBuf;

use assert_cmd::Command;
use assert_cmd::cargo::cargo_bin_cmd;
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in the folder, sorted.
    pub fn list(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = cargo_bin_cmd!("rewrite");
        command.current_dir(self.0.path()).args(arguments);
        command
    }

    /// The standard output of a run that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        let done = self.command(arguments).assert().success();
        String::from_utf8(done.get_output().stdout.clone()).unwrap()
    }

    /// The standard output and then the standard error of a run that must exit with `status`.
    #[track_caller]
    pub fn transcript(&self, status: i32, arguments: &[&str]) -> String {
        let done = self.command(arguments).assert().code(status);
        let output = done.get_output();
        String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap()
    }

    /// The standard error of a run that must exit with status 2.
    #[track_caller]
    pub fn refusal(&self, arguments: &[&str]) -> String {
        let done = self.command(arguments).assert().code(2);
        String::from_utf8(done.get_output().stderr.clone()).unwrap()
    }
}

/// The path of a file in the repository.
pub fn repository(name: &str) -> String {
    format!("{}/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Compares `text` with `snapshots/NAME.snap`.
#[track_caller]
pub fn snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(concat!(env!("CARGO_MANIFEST_DIR"), "/snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// `text` for each number below `count`, with the number for `#` and the next one for `$`.
pub fn numbered(text: &str, count: usize) -> String {
    let line = |n: usize| (text.replace('#', &n.to_string())).replace('$', &(n + 1).to_string());
    (0..count).map(line).collect()
}
