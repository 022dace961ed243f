//! Placing a diagram's shapes in rows, with `dagre`.

use dagre::{EdgeLabel, LayoutOptions, NodeLabel, Point};

use super::Diagram;
use super::diagram::Shape;
use crate::error::{Error, Result};

/// The time that a layout takes grows with the square of this.
const MOST_SHAPES: usize = 5_000;

/// The size of a character of the monospaced font, and the room around a shape's text.
pub const CHARACTER: (f64, f64) = (6.7, 14.0);
const PADDING: (f64, f64) = (16.0, 10.0);
const MARGIN: f64 = 8.0;

pub struct Layout {
    pub size: (f64, f64),
    /// One for each shape.
    pub frames: Vec<Frame>,
    /// For each arrow, the points that it follows.
    pub routes: Vec<Vec<Point>>,
}

pub struct Frame {
    pub centre: (f64, f64),
    pub size: (f64, f64),
}

pub fn layout(diagram: &Diagram) -> Result<Layout> {
    let count = diagram.shapes.len();
    if count > MOST_SHAPES {
        let message = format!("the picture needs {count} boxes, and the limit is {MOST_SHAPES}");
        return Err(Error::new(message).with_help("a .dot file has no limit"));
    }
    let mut graph = dagre::graph::Graph::new();
    for (index, (width, height)) in diagram.shapes.iter().map(size).enumerate() {
        let label = NodeLabel {
            width,
            height,
            ..NodeLabel::default()
        };
        graph.set_node(index.to_string(), Some(label));
    }
    for (from, to) in &diagram.arrows {
        let label = Some(EdgeLabel::default());
        graph.set_edge(from.to_string(), to.to_string(), label, None);
    }
    let options = LayoutOptions {
        nodesep: 20.0,
        edgesep: 12.0,
        ranksep: 28.0,
        marginx: MARGIN,
        marginy: MARGIN,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(options));

    let frame = |index: usize| {
        let node = graph.node(&index.to_string())?;
        Some(Frame {
            centre: (node.x?, node.y?),
            size: (node.width, node.height),
        })
    };
    let route = |(from, to): &(usize, usize)| {
        let edge = graph.edge(&from.to_string(), &to.to_string(), None)?;
        Some(edge.points.clone())
    };
    let frames: Option<Vec<_>> = (0..count).map(frame).collect();
    let routes: Option<Vec<_>> = diagram.arrows.iter().map(route).collect();
    let (frames, routes) = frames
        .zip(routes)
        .ok_or_else(|| Error::new("the graph could not be laid out"))?;
    let corners = frames
        .iter()
        .map(|Frame { centre, size }| (centre.0 + size.0 / 2.0, centre.1 + size.1 / 2.0));
    let bends = routes.iter().flatten().map(|point| (point.x, point.y));
    let size = corners
        .chain(bends)
        .fold((0.0, 0.0), |(width, height), (x, y)| {
            (f64::max(width, x + MARGIN), f64::max(height, y + MARGIN))
        });
    Ok(Layout {
        size,
        frames,
        routes,
    })
}

fn size(shape: &Shape) -> (f64, f64) {
    let columns = shape.lines.iter().map(|line| width(line));
    (
        columns.fold(0.0, f64::max) + PADDING.0,
        shape.lines.len() as f64 * CHARACTER.1 + PADDING.1,
    )
}

/// About how wide a line of text is drawn.
pub fn width(line: &str) -> f64 {
    unicode_width::UnicodeWidthStr::width(line) as f64 * CHARACTER.0
}
