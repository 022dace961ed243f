//! Drawings of graphs and plans, and the report as a page.

use roxmltree::Document;

use crate::command::{Folder, assert_contains, snapshot};

const BRANCHING: &str = "graph net(x: f32[n, 4], c: bool[]) -> (y) {
    const w: f32[4, 4] = 0.5;
    t = Transpose(Transpose(MatMul(x, w)));
    y = If(c, then_branch = graph() -> (a) { a = Add(t, 1.0); }, else_branch = graph() -> (b) { b = Neg(t); });
}";

/// Markup, an entity, and what ends a string of Graphviz.
const NAME: &str = r#"<script>"&amp;" \N"#;

fn text(folder: &Folder, name: &str) -> String {
    String::from_utf8(folder.read(name)).unwrap()
}

/// The text of each element with this tag. Fails unless the drawing is well-formed XML.
fn contents(svg: &str, tag: &str) -> Vec<String> {
    let document = Document::parse(svg).unwrap();
    let elements = document.descendants().filter(|node| node.has_tag_name(tag));
    elements
        .filter_map(|node| Some(node.text()?.to_owned()))
        .collect()
}

fn chain(length: usize) -> String {
    let steps = (0..length).map(|step| format!("v{} = Relu(v{step});\n", step + 1));
    let steps = String::from_iter(steps);
    format!("graph g(x: f32[2]) -> (y) {{ v0 = Neg(x); {steps} y = Add(v{length}, v0); }}")
}

#[test]
fn dot_has_a_cluster_for_each_block() {
    let folder = Folder::new();
    folder
        .write("m.graph", BRANCHING)
        .run(&["convert", "m.graph", "-o", "m.dot"]);
    snapshot("picture-dot", &text(&folder, "m.dot"));
}

#[test]
fn svg_shows_the_result_the_same_way_each_time() {
    let folder = Folder::new();
    folder.write("m.graph", BRANCHING);
    for name in ["a.svg", "b.SVG"] {
        folder.run(&["m.graph", "-o", name]);
    }
    assert_eq!(folder.read("a.svg"), folder.read("b.SVG"));
    let lines = contents(&text(&folder, "a.svg"), "text");
    for line in [
        "MatMul",
        "const f32[4, 4]",
        "f32[n, 4]",
        "then_branch of If `y`",
        "Neg",
    ] {
        assert!(
            lines.iter().any(|own| own == line),
            "no `{line}` in {lines:?}"
        );
    }
    assert!(!lines.iter().any(|line| line == "Transpose"));
}

#[test]
fn a_far_value_is_a_label() {
    let folder = Folder::new();
    for (length, labels) in [(10, 0), (40, 1)] {
        folder
            .write("m.graph", chain(length))
            .run(&["convert", "m.graph", "-o", "m.svg"]);
        let lines = contents(&text(&folder, "m.svg"), "text");
        for label in ["v0", "→ v0"] {
            assert_eq!(lines.iter().filter(|line| *line == label).count(), labels);
        }
    }
}

#[test]
fn too_large_a_drawing_is_refused_with_the_way_out() {
    let folder = Folder::new();
    folder.write("m.graph", chain(5_000));
    assert_contains(
        &folder.refusal(&["convert", "m.graph", "-o", "m.svg"]),
        "a .dot file has no limit",
    );
    folder.run(&["convert", "m.graph", "-o", "m.dot"]);
    assert_eq!(folder.list(), ["m.dot", "m.graph"]);
}

#[test]
fn the_page_draws_each_change_under_its_rule() {
    let folder = Folder::new();
    folder
        .write("m.graph", BRANCHING)
        .run(&["m.graph", "--report", "r.html"]);
    let page = text(&folder, "r.html");
    assert_contains(&page, "<th>Transpose</th><td>2</td><td>0</td>");
    assert_contains(&page, "/// Two transposes are one.\nrule transpose_fuse:");
    let drawing = &page[page.find("<svg").unwrap()..page.find("</svg>").unwrap() + 6];
    let lines = contents(drawing, "text");
    assert_eq!(lines.iter().filter(|line| *line == "Transpose").count(), 2);
    assert!(
        !["<script", "src=", "href=", "url("]
            .iter()
            .any(|load| page.contains(load))
    );
}

#[test]
fn names_stay_text() {
    let folder = Folder::new();
    let quoted = NAME.replace('\\', r"\\");
    let graph = format!(
        "graph `{quoted}`(`{quoted}`: f32[2, 3]) -> (`\\x01`) {{
        `\\x01` = Relu(Transpose(Transpose(`{quoted}`)));
    }}"
    );
    folder.write("m.graph", graph);
    folder.run(&["m.graph", "-o", "m.svg", "--report", "r.html"]);
    folder.run(&["m.graph", "-o", "m.dot"]);
    folder.run(&["plan", "m.graph", "-o", "arena.svg"]);
    for drawing in ["m.svg", "arena.svg"] {
        let tooltips = contents(&text(&folder, drawing), "title");
        assert!(
            tooltips.iter().any(|tooltip| tooltip.starts_with(NAME)),
            "{tooltips:?}"
        );
    }
    let page = text(&folder, "r.html");
    assert_contains(&page, r"&lt;script&gt;&quot;&amp;amp;&quot; \N");
    assert!(!page.contains("<script") && !page.contains('\x01'));
    assert_contains(
        &text(&folder, "m.dot"),
        r#"label = "<script>\"&amp;amp;\" \\N";"#,
    );
}
