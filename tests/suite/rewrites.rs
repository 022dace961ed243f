//! What rules do: the `.cases` files, each against its snapshot.
//!
//! A case is a line `=== title [--options]`, then perhaps rules and a line `---`, then a graph.
//! Each is evaluated before and after. In `tests/rewrites`, one whose title starts with `stays`
//! must not change, and any other must.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::command::{Folder, snapshot};

#[test]
fn every_rewrite_gives_its_snapshot_and_every_rule_has_a_case() {
    let mut used = BTreeSet::new();
    for path in files_in("tests/rewrites") {
        let outcomes = each_case(&path, |title, text| {
            let (optimized, rules) = optimize(title, text);
            assert_eq!(
                rules.is_empty(),
                title.starts_with("stays"),
                "{title}\n{optimized}"
            );
            used.extend(rules.clone());
            if rules.is_empty() {
                return String::new();
            }
            format!(
                "// {}\n{}",
                rules.join(", "),
                optimized.replace("\n\n", "\n")
            )
        });
        snapshot(
            &format!("rewrites-{}", path.file_stem().unwrap().display()),
            &outcomes,
        );
    }
    let unused: Vec<_> = built_in_rules().difference(&used).cloned().collect();
    assert!(unused.is_empty(), "no case uses {unused:?}");
}

#[test]
fn no_trap_changes_what_it_computes() {
    let outcomes = each_case(&project("tests/traps.cases"), |title, text| {
        let rules = optimize(title, text).1.join(", ");
        if rules.is_empty() {
            rules
        } else {
            rules + "\n"
        }
    });
    snapshot("traps", &outcomes);
}

#[test]
fn random_operators_and_unnamed_extents_equal_nothing_else() {
    let folder = Folder::new();
    for graph in [
        "graph g(x: f32[4]) -> (y) { y = Sub(RandomUniformLike(x), RandomUniformLike(x)); }",
        "graph g(x: f32[4]) -> (y) { y = Sub(Dropout(x, 0.5, true), Dropout(x, 0.5, true)); }",
        "graph g(x: f32[?, ?], like: f32[?, ?]) -> (y) { y = Neg(Reshape(x, Shape(like))); }",
    ] {
        folder.write("in.graph", graph);
        assert_eq!(
            folder.run(&["in.graph"]),
            folder.run(&["convert", "in.graph"])
        );
    }
}

#[test]
fn mistakes_in_rule_files_are_shown_in_place() {
    let outcomes = each_case(&project("tests/mistakes.cases"), |title, rules| {
        let folder = Folder::new();
        folder.write("case.rules", rules);
        folder.write("in.graph", "graph g(x: f32[2]) -> (y) { y = Neg(x); }");
        let arguments = ["in.graph", "--rules", "case.rules"]
            .into_iter()
            .chain(options(title));
        folder
            .refusal(&arguments.collect::<Vec<_>>())
            .trim_end()
            .to_owned()
            + "\n"
    });
    snapshot("rules-mistakes", &outcomes);
}

/// Each case's title, with what `run` gives for it.
fn each_case(path: &Path, mut run: impl FnMut(&str, &str) -> String) -> String {
    let file = fs::read_to_string(path).unwrap();
    let outcome = |case: &str| {
        let (title, text) = case.split_once('\n').unwrap();
        format!("=== {title}\n{}", run(title, text))
    };
    let outcomes: Vec<_> = file.split("\n=== ").skip(1).map(outcome).collect();
    outcomes.join("\n")
}

fn options(title: &str) -> impl Iterator<Item = &str> {
    title.split(' ').skip_while(|word| !word.starts_with("--"))
}

/// The optimized and verified graph, and the names of the rules that changed it.
fn optimize(title: &str, text: &str) -> (String, Vec<String>) {
    let (folder, (rules, graph)) = (
        Folder::new(),
        text.split_once("---\n").unwrap_or(("use std;", text)),
    );
    folder.write("case.rules", rules).write("in.graph", graph);
    let arguments = "in.graph --rules case.rules --verify --report report.json".split(' ');
    let optimized = folder.run(&arguments.chain(options(title)).collect::<Vec<_>>());

    let report: serde_json::Value = serde_json::from_slice(&folder.read("report.json")).unwrap();
    let used = report["rules"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|rule| rule["changes"] != 0);
    let names: BTreeSet<_> = used
        .map(|rule| rule["name"].as_str().unwrap().to_owned())
        .collect();
    (optimized, Vec::from_iter(names))
}

/// The rules for standard operators. Those for `ncnn.Pooling` have tests of their own.
fn built_in_rules() -> BTreeSet<String> {
    let paths = files_in("rules").chain(files_in("rules/lower"));
    let paths = paths.filter(|path| path.is_file() && !path.ends_with("ncnn.rules"));
    let text: String = paths
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    let name = |line: &str| {
        let line = line
            .trim_start_matches("approx ")
            .trim_start_matches("lowering ");
        let rule = line.strip_prefix("rule ")?;
        Some(rule.split_once(':')?.0.to_owned())
    };
    text.lines().filter_map(name).collect()
}

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(project(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path())
}
