//! Help, completions, and what goes to which stream.

use crate::command::{Folder, assert_contains, repository, snapshot};

const COMMANDS: [&str; 9] = [
    "",
    "check",
    "completions",
    "convert",
    "eval",
    "inspect",
    "lsp",
    "plan",
    "test",
];

fn help(command: &str) -> String {
    let arguments = Vec::from_iter(command.split_whitespace().chain(["--help"]));
    Folder::new().run(&arguments)
}

#[test]
fn help_reads_as_it_did() {
    snapshot("help", &COMMANDS.map(help).join("\n"));
}

#[test]
fn the_examples_in_help_are_good_usage() {
    for text in COMMANDS.map(help) {
        for example in text.split_once("Examples:\n").unwrap().1.lines() {
            let command = example.trim().split("  ").next().unwrap();
            let words = command.split(' ').skip(1).take_while(|word| *word != ">");
            let output = Folder::new().command(&Vec::from_iter(words)).output();
            let complaint = String::from_utf8(output.unwrap().stderr).unwrap();
            assert!(!complaint.contains("--help"), "{command}: {complaint}");
        }
    }
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&Folder::new().run(&["completions", shell]), "input-shape");
    }
}

#[test]
fn a_quiet_filter_prints_the_graph_alone() {
    let (folder, example) = (Folder::new(), repository("examples/layout.graph"));
    let mut filter = folder.command(&["-", "--quiet"]);
    let done = filter.pipe_stdin(&example).unwrap().assert();
    done.success().stderr("").stdout(folder.run(&[&example]));
}

#[test]
fn documentation_and_line_numbers_survive_any_line_ending() {
    let rules = "// Signs\n\n/// Two negations cancel.\nrule twice: Neg(Neg(x)) => x;\n";
    for ending in ["\n", "\r\n", "\r"] {
        let (folder, rules) = (Folder::new(), rules.replace('\n', ending));
        folder.write("good.rules", &rules);
        folder.write("bad.rules", rules.replace("=> x", "=> y"));
        let listing = folder.run(&["rules", "--rules", "good.rules"]);
        assert_contains(&listing, "Two negations cancel.");
        assert_contains(&folder.refusal(&["check", "bad.rules"]), "bad.rules:4:");
    }
}

#[test]
fn a_pipe_gets_no_colour() {
    let folder = Folder::new();
    folder.write("m.graph", "graph g(x: f32[2]) -> (y) { y = Relu(z); }");
    let error = folder.refusal(&["m.graph"]);
    assert!(
        error.contains("m.graph:1:38") && !error.contains('\x1b'),
        "{error}"
    );
}

#[test]
fn a_wrong_extension_is_refused_before_any_work() {
    let folder = Folder::new();
    assert_contains(
        &folder.refusal(&["no.onnx", "-o", "m.png"]),
        ".onnx, .graph, .svg or .dot",
    );
    assert_contains(
        &folder.refusal(&["no.onnx", "--report", "m.onnx"]),
        ".json or .html",
    );
}
