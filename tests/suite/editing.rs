//! `rewrite lsp`, and the files in `editors/`.

use serde_json::{Value, json};

use crate::command::{Folder, assert_contains, repository};
use crate::editor::{Editor, path_of};

const NONE: [&str; 0] = [];

const PACK: &str = "use std.families;
/// Leaks <b>a little</b>.
op acme.Leak(x, slope: float = 0.25) = LeakyRelu(x, alpha = slope);
/// Both pools.
family Pool = MaxPool | AveragePool;
pattern Twice(x) = Add(x, x);
let last(list) = list[-1];
target npu { has acme.Leak; }
";

fn with_pack(options: &[&str]) -> Editor {
    let folder = Folder::new();
    folder.write("pack.rules", PACK);
    Editor::start(folder, options)
}

/// A rule file that uses the pack, or graph text.
fn document(text: &str) -> (&'static str, String) {
    match text.contains("graph ") {
        true => ("a.graph", text.to_owned()),
        false => ("a.rules", format!("use \"pack.rules\"; {text}")),
    }
}

#[test]
fn the_session_follows_the_protocol() {
    let mut editor = Editor::start(Folder::new(), &["--stdio"]);
    let mut code = |method, params| editor.request(method, params).unwrap_err().code;
    assert_eq!(code("textDocument/rename", json!({})), -32601);
    assert_eq!(code("textDocument/hover", json!({"position": 1})), -32602);
    editor.notify("$/cancelRequest", json!({"id": 1}));
    editor.notify("textDocument/didOpen", json!([]));
    let unopened = json!({"textDocument": {"uri": "file:///a.rules"}, "position": {"line": 0, "character": 0}});
    assert_eq!(
        editor
            .request("textDocument/hover", unopened.clone())
            .unwrap(),
        Value::Null
    );
    assert_eq!(
        editor.request("shutdown", Value::Null).unwrap(),
        Value::Null
    );
    assert_eq!(
        editor
            .request("textDocument/hover", unopened)
            .unwrap_err()
            .code,
        -32600
    );
    assert_eq!(editor.leave(), 0);
    assert_eq!(Editor::new().leave(), 1);

    let mut command = Folder::new().command(&["lsp"]);
    command
        .current_dir(repository(""))
        .write_stdin("Content-Length: 2\r\n\r\n{]");
    assert!(command.assert().code(2).get_output().stdout.is_empty());
}

#[test]
fn mistakes_come_and_go_while_typing() {
    let mut editor = Editor::new();
    for name in ["new folder/é #1.rules", "untitled:Untitled-1"] {
        editor.write(name, "rule a: Rleu(x) => x;\nrule b: Neg(x) => ;\n");
        assert_eq!(
            editor.mistakes(name),
            ["1 Rleu: unknown operator `Rleu`", "2 ;: unexpected `;`"]
        );
        editor.write(name, "rule a: Neg(Neg(x)) => x;");
        assert_eq!(editor.mistakes(name), NONE);
        editor.write(name, "rule");
        editor.close(name);
        assert_eq!(editor.mistakes(name), NONE);
    }
}

#[test]
fn positions_count_utf16_units_whatever_the_line_endings() {
    let mut editor = Editor::new();
    let text =
        "\u{feff}rule `😀é`: Rleu(x) => x;\r\n// 😀\r\nrule b: Neg(`😀`) => Abs(`😀`, `𝑦`);\r\n";
    editor.write("a.rules", text);
    let mistakes = editor.mistakes("a.rules");
    assert_eq!(mistakes[0], "1 Rleu: unknown operator `Rleu`");
    assert!(mistakes[1].starts_with("3 `𝑦`: "), "{mistakes:?}");
    for (asked, marked) in [
        (text.replace("Rleu", "$Elu"), "1 Elu"),
        (text.replace("Abs", "Abs$"), "3 Abs"),
    ] {
        let hover = editor.ask("hover", "a.rules", &asked);
        assert_eq!(
            editor.marked(&editor.uri("a.rules"), &hover["range"]),
            marked
        );
    }
}

#[test]
fn a_used_file_counts_as_the_editor_has_it() {
    let mut editor = with_pack(&[]);
    editor.write("a.rules", "use \"pack.rules\";\nrule r: Thrice(x) => x;");
    let unknown = ["2 Thrice: unknown operator `Thrice`"];
    assert_eq!(editor.mistakes("a.rules"), unknown);
    editor.write("pack.rules", &PACK.replace("Twice", "Thrice"));
    assert_eq!(editor.mistakes("a.rules"), NONE);
    editor.close("pack.rules");
    assert_eq!(editor.mistakes("a.rules"), unknown);

    editor
        .folder
        .write("pack.rules", "pattern Thrice(x) = Ngg(x);");
    editor.notify("workspace/didChangeWatchedFiles", json!({"changes": []}));
    assert_eq!(editor.mistakes("a.rules"), NONE);
    assert_eq!(
        editor.mistakes("pack.rules"),
        ["1 Ngg: unknown operator `Ngg`"]
    );
    editor.write("pack.rules", "pattern Thrice(x) = Mul(x, ~3.0);");
    assert_eq!(editor.mistakes("pack.rules"), NONE);
    let misuse = editor.mistakes("a.rules").concat();
    assert!(
        misuse.starts_with("2 rule r: Thrice(x) => x;: "),
        "{misuse}"
    );
    assert_contains(&misuse, "pack.rules:1:28");
}

#[test]
fn the_files_of_a_pack_see_each_others_operators() {
    let mut editor = with_pack(&["--rules", ".", "--rules", "gone.rules"]);
    editor.folder.write("a.rules", "");
    editor.write("a.rules", "rule r: acme.Leak(x, slope = 0.0) => Relu(x);");
    let mistakes = editor.mistakes("a.rules");
    assert!(
        matches!(&mistakes[..], [only] if only.contains("cannot read gone.rules")),
        "{mistakes:?}"
    );
}

#[test]
fn graph_text_shows_all_its_mistakes() {
    let mut editor = Editor::new();
    let text = "graph g(x: f16[2, 3]) -> (y) {
        a = Rleu(x);
        b = Add(Mul(a, 0.5), x);
        c = Transpose(b, perms = [1, 0]);
        d = Add(c, = x);
        e: f16[3] = Neg(x);
        f = Neg(e)
        g = Neg(h);
        g = Abs(x);
        i = If(true, then_branch = graph() -> (t) { t = Ngg(f); }, else_branch = graph() -> (x) {});
        y = Neg(d);
    }";
    editor.write("a.graph", text);
    assert_eq!(
        editor.mistakes("a.graph"),
        [
            "2 Rleu: unknown operator `Rleu`",
            "4 perms: Transpose has no operand or attribute `perms`",
            "5 =: unexpected `=`",
            "6 f16[3]: the type is f16[2, 3], not f16[3]",
            "8 g: unexpected `g`",
            "8 h: `h` is not defined",
            "9 g: `g` is defined twice",
            "10 Ngg: unknown operator `Ngg`",
        ]
    );
}

#[test]
fn graph_text_sees_the_given_rules_and_those_beside_it() {
    let mut editor = with_pack(&["--rules", "pack.rules"]);
    let text = "graph g(x: f32[2]) -> (y) {\n z = acme.Leak(x, slop = 0.5);\n y = acme.Own(z);\n}";
    editor.write("a.graph", text);
    let slot = "2 slop: acme.Leak has no operand or attribute `slop`";
    assert_eq!(
        editor.mistakes("a.graph"),
        [slot, "3 acme.Own: unknown operator `acme.Own`"]
    );
    editor.write("a.rules", "op acme.Own(x) = Neg(x);");
    assert_eq!(editor.mistakes("a.graph"), [slot]);
}

#[test]
fn hover_gives_slots_and_documentation() {
    let mut editor = with_pack(&["--rules", "pack.rules"]);
    for (text, expected) in [
        (
            "rule r: Ge$mm(a, b",
            "Gemm(\n    A: operand,\n    B: operand,\n    C?: operand,\n    alpha: float = 1.0,\n    beta: float = 1.0,\n    transA: int = 0,\n    transB: int = 0,\n)\n\n1 result. Since opset 7.",
        ),
        ("rule r: Concat$(", "inputs...: operand"),
        (
            "rule r: Conv(Relu(x), w, gr$oup = ",
            "group: int = 1\n\nA slot of Conv.",
        ),
        ("rule r: Pool(x, $strides = s) =>", "strides?: ints"),
        (
            "rule r: $Pool(x",
            "family Pool = MaxPool | AveragePool;\n\nBoth pools.",
        ),
        (
            "rule r: ac$me.Leak(",
            "Leaks <b>a little</b>.\n\nacme.Leak(\n    x: operand,\n    slope: float = 0.25,\n)",
        ),
        (
            "rule r: Neg(x) => x where inv$erse(p",
            "inverse(p)\n\nThe inverse permutation.",
        ),
        (
            "rule r: Neg(x) => x worth la$st(p",
            "let last(list) = list[-1];",
        ),
        ("\n/// Mine.\napprox(2e-3) rule m$ine: Neg(x", "Mine."),
        ("target t extends on$nx {", "Standard ONNX"),
        (
            "graph g(x: f32[2]) -> (y) { y = acme.Le$ak(",
            "Leaks <b>a little</b>.",
        ),
        ("graph g(x: f32[2]) -> (y) { y = Cast(x, t$o = ", "to: type"),
        (
            "graph g(x: f32[n, 3]) -> (y) {\n t = Transpose(x);\n y = Add(t$, \n}",
            "t: f32[3, n]",
        ),
    ] {
        let (name, text) = document(text);
        let contents = editor.ask("hover", name, &text)["contents"].clone();
        assert_eq!(contents["kind"], "plaintext", "{text}");
        assert_contains(contents["value"].as_str().unwrap(), expected);
    }
    for text in ["// Ge$mm", "rule r: Unknown$(x)", "rule r: Neg(x) $ =>"] {
        assert_eq!(editor.ask("hover", "a.rules", text), Value::Null);
    }
}

#[test]
fn a_variable_or_value_leads_to_where_it_is_bound() {
    let mut editor = Editor::new();
    // `^` marks the definition.
    for text in [
        "rule a: Neg(x) => x; rule b: Neg(^x) => Abs($x",
        "rule r: Transpose(x, perm = ^perm) => Transpose(x, perm = $perm);",
        "rule r: Neg(x) => Add(x, $k) where let ^k = 1, k > 0;",
        "rule r: Neg(x) => Add(x, $b) where let [a, ^b] = shape(x);",
        "rule r: Neg(x) => Reshape(x, [$k]) where x: f32[front..., ^k];",
        "rule r: Neg(x) => x where [i for i in a] == [$i for ^i in b];",
        "pattern P(x, ^k) = Neg(x: [k]) where $k > 1;",
        "op a.B(x, ..^rest) = Conv(x, x, ..$rest);",
        "op a.B(x, ^k: int) = x; rule r: a.B(x, $k = 1) => x;",
        "target t { cost Neg(x) = 1; cost Abs(^x) = size($x); }",
        "rule r: Late$(x) => x; pattern ^Late(x) = Neg(x",
        "graph g(^x: f32[2]) -> (y) { y = Neg($x); }",
        "graph g(x: f32[2]) -> ($y) { a, ^y: f32[1] = Split(x); }",
        "graph g() -> (y) { y = Neg(`a $b`);\n const ^`a b` = 1;",
        "graph g(t: bool) -> (y) { y = If(t, then_branch = graph() -> ($t) { ^t = Not(y); }); }",
        "graph g(^t: bool) -> (y) { y = If(t, then_branch = graph() -> (t) { t = Not(y); }); z = Not($t); }",
        "graph g(x: f32[2] {layout = NC}) -> (y) { y = a.$F(x); } function ^a.F(x) -> (x) {}",
        "graph g(x: f32) -> (y) { y = a.F(x, $k = 1); } function a.F(x, @^k) -> (x) {}",
        "graph g() -> () {} function a.F(k, @^k) -> (y) { y = Elu(k, alpha = @$k); }",
    ] {
        let name = document(text).0;
        let found = editor.ask("definition", name, &text.replace('^', ""));
        let before = text.replace('$', "").split('^').next().unwrap().to_owned();
        let character = before.rsplit('\n').next().unwrap().len();
        let start = json!({"line": before.matches('\n').count(), "character": character});
        assert_eq!(found["range"]["start"], start, "{text}");
        assert_eq!(found["uri"], editor.uri(name));
    }
}

#[test]
fn an_item_leads_to_its_file_even_if_that_is_built_in() {
    let mut editor = with_pack(&["--rules", "pack.rules"]);
    let mut copies = Vec::new();
    for (text, file, name) in [
        ("rule r: $Pool(", "pack.rules", "Pool"),
        ("family F = Relu | $Pool", "pack.rules", "Pool"),
        ("rule r: Tw$ice(", "pack.rules", "Twice"),
        ("rule r: Neg(x) => x where la$st(", "pack.rules", "last"),
        ("target t { lacks acme.$Leak; }", "pack.rules", "acme.Leak"),
        ("target t extends n$pu", "pack.rules", "npu"),
        ("use \"pa$ck.rules\";", "pack.rules", ""),
        ("target n$pu; graph g", "pack.rules", "npu"),
        (
            "graph g() -> (y) { y = acme.Leak(x, sl$ope = 1",
            "pack.rules",
            "slope",
        ),
        ("use std.pool$ing;", "pooling.rules", ""),
        ("rule r: Un$ary(x", "families.rules", "Unary"),
        ("target t extends c$pu {}", "targets.rules", "cpu"),
    ] {
        let (document, text) = document(text);
        let found = editor.ask("definition", document, &text);
        let uri = found["uri"].as_str().unwrap_or_else(|| panic!("{text}"));
        assert!(uri.ends_with(file), "{text}: {uri}");
        assert_eq!(
            editor
                .marked(uri, &found["range"])
                .split_once(' ')
                .unwrap()
                .1,
            name
        );
        copies.extend((file != "pack.rules").then(|| uri.to_owned()));
    }
    assert_eq!(
        editor.ask("definition", "a.rules", "rule r: $Relu(x)"),
        Value::Null
    );
    for uri in &copies {
        editor.write(uri, &std::fs::read_to_string(path_of(uri)).unwrap());
        assert_eq!(editor.mistakes(uri), NONE);
    }
    editor.leave();
    assert!(!path_of(&copies[0]).exists());
}

#[test]
fn completion_offers_what_can_stand_at_the_cursor() {
    let mut editor = with_pack(&["--rules", "pack.rules"]);
    for (text, offered, withheld) in [
        ("$", "rule,approx,target", "Relu"),
        ("rule r: Neg(x) => x;\nru$", "rule", "x"),
        ("use std.$", "std.pooling", "Relu"),
        (
            "rule r: Tra$",
            "Transpose,Pool,Twice,Unary,acme.Leak",
            "perm =",
        ),
        ("rule r: Conv(x, w, $", "B =,strides =,x,Relu", "X =,W ="),
        (
            "rule r: Conv(Relu(x), w, st$, group = 1) => x;",
            "strides =",
            "group =,st",
        ),
        ("rule r: Conv(x, w, pads = [$", "w", "strides ="),
        ("rule r: Conv(x, w, pads = $", "w", "strides ="),
        (
            "rule r: Pool(x, $",
            "strides =",
            "count_include_pad =,storage_order =",
        ),
        ("rule r: acme.Leak(x, $", "slope =", "x ="),
        ("rule r: Conv(x, ..rest) => Conv(x, ..$", "rest", "Relu"),
        (
            "rule q: Neg(y) => y;\nrule r: Neg(x: f32[front..., k]) => x where $",
            "x,front,k,rank,argsort,last,worth",
            "y,r",
        ),
        ("family F = Relu | $", "Tanh,Pool", "rank,Twice"),
        ("target t extends $", "npu,onnx", "Relu"),
        ("target t { has Relu; $ }", "cost,not", "rule"),
        ("target t { has Relu;\n $", "cost", "rule"),
        ("target t { not $", "fuses", "cost"),
        ("target t { lacks $", "Relu,Pool", "rank"),
        (
            "target t { cost Neg(y) = 1; cost Abs(x) = $",
            "x,size",
            "y,cost",
        ),
        ("graph g(x: f$", "f32", "Relu"),
        (
            "graph g(x: f32) -> (y) {\n a = Neg(x);\n y = Gemm(a, x, $\n b = Neg(x);\n}",
            "alpha =,a,b,x,acme.Leak",
            "rank,Pool",
        ),
        (
            "graph g(x: f32) -> (y) { y = a.F(x, $); } function a.F(z, @k) -> (z) {}",
            "k =,a.F",
            "z",
        ),
    ] {
        let (name, text) = document(text);
        let items = editor.ask("completion", name, &text);
        let has = |label: &str| {
            items
                .as_array()
                .unwrap()
                .iter()
                .any(|own| own["label"] == label)
        };
        offered
            .split(',')
            .for_each(|label| assert!(has(label), "{text}: no {label}"));
        withheld
            .split(',')
            .for_each(|label| assert!(!has(label), "{text}: {label}"));
    }
    for text in ["// Re$", "use \"a$", "rule r: Mul(x, 1.$", "rule $"] {
        assert_eq!(
            editor.ask("completion", "a.rules", text),
            json!([]),
            "{text}"
        );
    }
}

#[test]
fn a_completion_replaces_the_whole_name_that_is_typed() {
    let mut editor = with_pack(&[]);
    for (text, label, replaced, new) in [
        ("rule r: acme.$", "acme.Leak", "1 acme.", "acme.Leak"),
        ("rule r: acme.Le$(x)", "acme.Leak", "1 acme.Le", "acme.Leak"),
        ("rule r: Transpose(x, pe$", "perm =", "1 pe", "perm = "),
        ("rule r: Transpose(x, pe$ = p)", "perm =", "1 pe", "perm"),
    ] {
        let items = editor.ask("completion", "a.rules", &document(text).1);
        let item = items
            .as_array()
            .unwrap()
            .iter()
            .find(|own| own["label"] == label);
        let edit = &item.unwrap()["textEdit"];
        assert_eq!(
            editor.marked(&editor.uri("a.rules"), &edit["range"]),
            replaced
        );
        assert_eq!(edit["newText"], new);
    }
}

#[test]
fn every_request_is_answered_at_each_stage_of_typing() {
    let rules = "approx(2e-3) rule `é`: a.B(x: f32[n..., k], c = \"😀\") => [i for i in x][0] where let [a] = x;
        target t extends onnx { not fuses P(_); }";
    let graph = "graph g(`é`: f32[n] {a = 1}) -> (y) { const c = \"😀\";
        y, _ = If(c, b = graph() -> (t) { t = a.F(@k); }); } function a.F(@k) -> () {}";
    let mut editor = Editor::new();
    for (name, text) in [("a.rules", rules), ("a.graph", graph)] {
        for (end, _) in text.char_indices() {
            // Typed from the start, and with the start still to come.
            for typed in [format!("{}$", &text[..end]), format!("${}", &text[end..])] {
                editor.ask("definition", name, &typed);
                assert!(editor.ask("completion", name, &typed).is_array(), "{typed}");
            }
        }
    }
}

#[test]
fn the_grammar_knows_every_keyword_and_element_type() {
    let read = |name: &str| std::fs::read_to_string(repository(name)).unwrap();
    let manifest: Value = serde_json::from_str(&read("editors/vscode/package.json")).unwrap();
    let grammar = |position: usize| {
        let path = manifest["contributes"]["grammars"][position]["path"]
            .as_str()
            .unwrap();
        let grammar: Value =
            serde_json::from_str(&read(&format!("editors/vscode/{path}"))).unwrap();
        grammar.to_string().replace("\\\\b", " ")
    };
    let has = |grammar: &str, word: &str| {
        grammar
            .split(|own: char| !own.is_alphanumeric())
            .any(|own| own == word)
    };
    for (parser, grammar) in [("rules", grammar(0)), ("graph", grammar(1) + &grammar(0))] {
        let parser = read(&format!("grammar/{parser}.lalrpop"));
        let words = parser
            .split("Token::Word(\"")
            .skip(1)
            .map(|own| own.split('"').next().unwrap());
        words
            .filter(|&word| word != "_")
            .for_each(|word| assert!(has(&grammar, word), "{word}"));
    }
    let types = Editor::new().ask("completion", "a.graph", "graph g(x: $");
    let types = types.as_array().unwrap();
    assert!(types.len() > 20);
    for dtype in types {
        assert!(
            has(&grammar(0), dtype["label"].as_str().unwrap()),
            "{dtype}"
        );
    }
}
