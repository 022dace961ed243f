//! The options that change a model's inputs and outputs.

use std::path::Path;
use std::str::FromStr;

use super::streams;
use crate::error::Result;
use crate::formats::npz;
use crate::ir::{Graph, Tensor};
use crate::optimizer::Optimizer;
use crate::rules::RuleSet;

#[derive(clap::Args)]
#[command(next_help_heading = "Inputs and outputs")]
pub struct Interface {
    /// Fix a dynamic dimension
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim)]
    dim: Vec<(String, usize)>,
    /// Fix the shape of an input
    #[arg(long, value_name = "NAME=N,N,..", value_parser = parse_shape)]
    input_shape: Vec<(String, Vec<usize>)>,
    /// Fix the value of an input and remove it: a number, a list, true, false, or a .npy file
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_value)]
    value: Vec<(String, Tensor)>,
    /// Treat the initializers that are also inputs as constants
    #[arg(long)]
    freeze: bool,
    /// Cut the model: the values kept are its outputs, in that order
    #[arg(long, value_name = "VALUE")]
    keep: Vec<String>,
    /// Cut the model: this value becomes an input
    #[arg(long, value_name = "VALUE")]
    from: Vec<String>,
}

impl Interface {
    pub fn given_to(&self, mut optimizer: Optimizer) -> Optimizer {
        for (name, extent) in &self.dim {
            optimizer = optimizer.dim(name, *extent);
        }
        for (name, shape) in &self.input_shape {
            optimizer = optimizer.input_shape(name, shape);
        }
        for (name, value) in &self.value {
            optimizer = optimizer.value(name, value.clone());
        }
        for name in &self.keep {
            optimizer = optimizer.keep(name);
        }
        for name in &self.from {
            optimizer = optimizer.start_from(name);
        }
        optimizer.freeze(self.freeze)
    }

    /// Changes the inputs and outputs, and nothing else.
    pub fn fix(&self, graph: &mut Graph, rules: &RuleSet) -> Result<()> {
        self.given_to(Optimizer::new(rules))
            .change_interface(graph)
            .map(drop)
    }
}

/// What is neither a file nor a list of numbers or of booleans is a string.
fn parse_value(text: &str) -> Result<(String, Tensor), String> {
    fn all<T: FromStr>(items: &[&str]) -> Option<Vec<T>> {
        items.iter().map(|item| item.parse().ok()).collect()
    }
    let (name, text) = text
        .split_once('=')
        .ok_or("expected a name, `=`, and a value")?;
    let (name, text) = (name.trim().to_owned(), text.trim());
    if streams::has_extension(Path::new(text), "npy") {
        let array = npz::load_array(Path::new(text));
        return Ok((name, array.map_err(|error| error.message().to_owned())?));
    }
    let lower = text.to_lowercase();
    let items = lower.split([',', '[', ']']).map(str::trim);
    let items = Vec::from_iter(items.filter(|item| !item.is_empty()));
    let is_list = text.contains([',', '[']);
    let shape = Vec::from_iter(is_list.then_some(items.len()));
    let value = (all::<i64>(&items).map(|all| Tensor::new(&shape, all)))
        .or_else(|| all::<u64>(&items).map(|all| Tensor::new(&shape, all)))
        .or_else(|| all::<f64>(&items).map(|all| Tensor::new(&shape, all)))
        .or_else(|| all::<bool>(&items).map(|all| Tensor::from_bools(&shape, all)));
    Ok((
        name,
        value
            .and_then(Result::ok)
            .unwrap_or_else(|| Tensor::string(text)),
    ))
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
