//! Diagrams as SVG.

use dagre::Point;
use maud::{Markup, html};

use super::Diagram;
use super::diagram::Shape;
use super::layout::{CHARACTER, Frame, Layout, layout, width};
use crate::error::Result;

/// What a document must hold once for its diagrams to look right.
pub const STYLE: &str = "svg text { font: 11px monospace; fill: #1c2733 } \
    .shape text { text-anchor: middle } .shape text:first-of-type, .title { font-weight: bold } \
    .shape rect, .line { stroke: #56657a } .line { fill: none } .head { fill: #56657a }";

const TITLE_HEIGHT: f64 = 24.0;
const GAP: f64 = 32.0;

/// A file with the diagrams side by side.
pub fn document(diagrams: &[Diagram]) -> Result<String> {
    let (mut panels, mut left, mut height) = (Vec::new(), GAP / 4.0, 0.0);
    for diagram in diagrams {
        let layout = layout(diagram)?;
        panels.push(html! {
            text.title x=(round(left)) y="18" { (diagram.title) }
            g transform={"translate("(round(left))" "(TITLE_HEIGHT)")"} { (panel(diagram, &layout)) }
        });
        left += layout.size.0.max(width(&diagram.title)) + GAP;
        height = layout.size.1.max(height);
    }
    let (width, height) = (round(left - GAP / 2.0), round(height + TITLE_HEIGHT));
    let document = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={"0 0 "(width)" "(height)} {
            style { (STYLE) }
            rect width="100%" height="100%" fill="white" {}
            @for panel in panels { (panel) }
        }
    };
    Ok(document.into_string() + "\n")
}

/// One diagram, for a page that holds [`STYLE`].
pub fn draw(diagram: &Diagram) -> Result<Markup> {
    let layout = layout(diagram)?;
    Ok(html! {
        svg width=(round(layout.size.0)) height=(round(layout.size.1)) role="img" aria-label=(diagram.title) {
            (panel(diagram, &layout))
        }
    })
}

fn panel(diagram: &Diagram, layout: &Layout) -> Markup {
    html! {
        path.line d={ @for route in &layout.routes { (curve(route)) } } {}
        path.head d={ @for route in &layout.routes { (head(route)) } } {}
        @for (shape, frame) in diagram.shapes.iter().zip(&layout.frames) { (boxed(shape, frame)) }
    }
}

fn boxed(shape: &Shape, &Frame { centre, size }: &Frame) -> Markup {
    let radius = if shape.role.is_value() { 12 } else { 3 };
    let first = centre.1 + 4.0 - CHARACTER.1 * (shape.lines.len() as f64 - 1.0) / 2.0;
    html! {
        "\n"
        g.shape {
            title { (shape.tooltip) }
            rect x=(round(centre.0 - size.0 / 2.0)) y=(round(centre.1 - size.1 / 2.0))
                width=(round(size.0)) height=(round(size.1)) rx=(radius) fill=(shape.role.colour()) {}
            @for (row, line) in shape.lines.iter().enumerate() {
                text x=(round(centre.0)) y=(round(first + CHARACTER.1 * row as f64)) { (line) }
            }
        }
    }
}

/// A path from the first point to the last, with the corners between them rounded off.
fn curve(route: &[Point]) -> String {
    let [first, .., last] = route else {
        return String::new();
    };
    let corners = route[1..].windows(2).map(|pair| {
        let (corner, next) = (&pair[0], &pair[1]);
        let (x, y) = (corner.x.midpoint(next.x), corner.y.midpoint(next.y));
        format!("Q{} {}", point(corner.x, corner.y), point(x, y))
    });
    let (start, end) = (point(first.x, first.y), point(last.x, last.y));
    format!("M{start}{}L{end}", String::from_iter(corners))
}

/// The triangle at the end of an arrow.
fn head(route: &[Point]) -> String {
    let [.., before, tip] = route else {
        return String::new();
    };
    let angle = (tip.y - before.y).atan2(tip.x - before.x);
    let barb = |turn: f64| {
        let (down, across) = (angle + turn).sin_cos();
        point(tip.x - 7.0 * across, tip.y - 7.0 * down)
    };
    format!("M{}L{}L{}Z", point(tip.x, tip.y), barb(0.4), barb(-0.4))
}

fn point(x: f64, y: f64) -> String {
    format!("{},{}", round(x), round(y))
}

/// To a tenth of a pixel, which keeps files short.
pub fn round(length: f64) -> f64 {
    (length * 10.0).round() / 10.0
}
