//! Diagrams as Graphviz source.

use super::Diagram;

pub fn source(diagrams: &[Diagram]) -> String {
    let mut lines = vec![
        "digraph {".to_owned(),
        "  fontname = monospace;".into(),
        "  node [shape = box, fontname = monospace, fontsize = 10];".into(),
    ];
    for (panel, diagram) in diagrams.iter().enumerate() {
        lines.push(format!("  subgraph cluster_{panel} {{"));
        lines.push(format!("    label = {};", quoted(&diagram.title)));
        lines.extend(diagram.shapes.iter().enumerate().map(|(index, shape)| {
            format!(
                "    n{panel}_{index} [label = {}, tooltip = {}, style = \"{}filled\", fillcolor = \"{}\"];",
                quoted(&shape.lines.join("\n")),
                quoted(&shape.tooltip),
                if shape.role.is_value() { "rounded," } else { "" },
                shape.role.colour(),
            )
        }));
        let arrows = diagram.arrows.iter();
        lines.extend(arrows.map(|(from, to)| format!("    n{panel}_{from} -> n{panel}_{to};")));
        lines.push("  }".into());
    }
    lines.join("\n") + "\n}\n"
}

/// Graphviz reads both backslash escapes and HTML entities in a quoted string.
fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace('&', "&amp;").replace('\n', "\\n"))
}
