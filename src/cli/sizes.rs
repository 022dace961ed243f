//! The options that fix dynamic sizes.

use crate::error::Result;
use crate::ir::Graph;
use crate::optimizer::Optimizer;
use crate::rules::RuleSet;

#[derive(clap::Args)]
pub struct Sizes {
    /// Fix a dynamic dimension
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim)]
    dim: Vec<(String, usize)>,
    /// Fix the shape of an input
    #[arg(long, value_name = "NAME=N,N,..", value_parser = parse_shape)]
    input_shape: Vec<(String, Vec<usize>)>,
}

impl Sizes {
    pub fn given_to(&self, optimizer: Optimizer) -> Optimizer {
        let dims = self.dim.iter();
        let optimizer = dims.fold(optimizer, |optimizer, (name, extent)| {
            optimizer.dim(name, *extent)
        });
        let shapes = self.input_shape.iter();
        shapes.fold(optimizer, |optimizer, (name, shape)| {
            optimizer.input_shape(name, shape)
        })
    }

    /// Fixes the sizes, and changes nothing else.
    pub fn fix(&self, graph: &mut Graph, rules: &RuleSet) -> Result<()> {
        self.given_to(Optimizer::new(rules)).fix_sizes(graph)
    }
}

fn parse_shape(text: &str) -> Result<(String, Vec<usize>), String> {
    let (name, extents) = text
        .rsplit_once('=')
        .ok_or("expected a name, `=`, and sizes")?;
    let extents = extents
        .trim()
        .trim_matches(['[', ']'])
        .split_terminator(',')
        .map(str::trim);
    let extents = extents.map(|extent| {
        extent
            .parse()
            .map_err(|_| format!("`{extent}` is not a size"))
    });
    Ok((name.trim().to_owned(), extents.collect::<Result<_, _>>()?))
}

fn parse_dim(text: &str) -> Result<(String, usize), String> {
    match parse_shape(text)? {
        (name, extents) if extents.len() == 1 => Ok((name, extents[0])),
        _ => Err("expected one size".into()),
    }
}
