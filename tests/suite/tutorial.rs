//! Follows `docs/tutorial.md` as a reader would.
//!
//! A block that begins with `// NAME` is saved as that file. In a `console` block, each line after
//! `$` is run, and must print what follows it. `UPDATE_DOCS=1` writes what is printed instead.

use crate::command::{Folder, repository};

/// A command, what it prints, and its exit status unless that is 0.
fn session(folder: &Folder, line: &str) -> String {
    let printed = match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["cat", name] => folder.read(name),
        ["rewrite", ref arguments @ ..] => {
            let output = folder.command(arguments).output().unwrap();
            let status = output.status.code().unwrap();
            let ending = if status == 0 {
                String::new()
            } else {
                format!("[exit status {status}]\n")
            };
            [output.stdout, output.stderr, ending.into_bytes()].concat()
        }
        _ => panic!("cannot run `{line}`"),
    };
    let printed = String::from_utf8(printed).unwrap();
    let lines = printed
        .trim_end()
        .lines()
        .map(|line| line.trim_end().to_owned() + "\n");
    format!("$ {line}\n{}", lines.collect::<String>())
}

#[test]
fn the_tutorial_shows_what_its_commands_print() {
    let (folder, path) = (Folder::new(), repository("docs/tutorial.md"));
    let written = std::fs::read_to_string(&path)
        .unwrap()
        .replace("\r\n", "\n");
    let mut commands = 0;
    let follow = |part: &str| {
        if let Some(block) = part.strip_prefix("console\n") {
            let lines = block.lines().filter_map(|line| line.strip_prefix("$ "));
            let sessions: Vec<_> = lines.map(|line| session(&folder, line)).collect();
            commands += sessions.len();
            return format!("console\n{}", sessions.join("\n"));
        }
        if let Some((name, _)) = part
            .strip_prefix("\n// ")
            .and_then(|rest| rest.split_once('\n'))
        {
            folder.write(name, &part[1..]);
        }
        part.to_owned()
    };
    let current = written
        .split("```")
        .map(follow)
        .collect::<Vec<_>>()
        .join("```");
    assert!(commands >= 8);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, current).unwrap();
    } else {
        let changes = similar::TextDiff::from_lines(&written, &current)
            .unified_diff()
            .to_string();
        assert!(
            changes.is_empty(),
            "docs/tutorial.md is out of date: run this test with UPDATE_DOCS=1\n{changes}"
        );
    }
}
